"""Recognises image files that are sound but not read, so that a message can say what to do with them."""

import re

from PIL import features

#: A pattern for the start of the file, and what to say of such a file.
_KINDS = (
    (rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.{0,32}avif))", "is in HEIC format; convert it to JPEG or PNG"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", "is in JPEG XL format; convert it to PNG"),
    (
        rb"\xff\xd8.*?\xff[\xc1-\xc3]\0[\x0b\x11][\x09-\x10]",
        "is a JPEG of more than 8 bits; convert it to TIFF",
    ),
    (rb"v/1\x01", "is in OpenEXR format; convert it to TIFF"),
    (rb"#\?(RADIANCE|RGBE)", "is in Radiance HDR format; convert it to TIFF"),
    (rb".{128}DICM", "is in DICOM format; convert it to 16-bit PNG or TIFF"),
    (rb".{344}n\+1\0", "is a NIfTI volume; save its slices as TIFF"),
    (rb"SIMPLE  =", "is in FITS format; convert it to TIFF"),
    (rb"\x93NUMPY", "is a NumPy array; save it as TIFF"),
    (rb"8BPS", "is a Photoshop document; export it as PNG"),
    (rb"%PDF-", "is a PDF document; export its pages as PNG"),
    (rb"(<\?xml.{0,500})?<svg", "is an SVG drawing; export it as PNG"),
    (rb"version https://git-lfs", "is only a Git LFS pointer; fetch the file with git lfs pull"),
)
HEADER_BYTES = 4096


def diagnose(header: bytes) -> str | None:
    """What a file that starts with these bytes is, and what to do about it. None if it is not known."""
    if re.match(rb".{4}ftyp.{0,40}avi[fs]", header, re.DOTALL) and "avif" not in features.get_supported():
        return "is in AVIF format, which this build of Pillow does not read; convert it to PNG"
    return next((advice for pattern, advice in _KINDS if re.match(pattern, header, re.DOTALL)), None)
