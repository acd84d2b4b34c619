import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.naming.cache import EmbeddingCache
from conceptlens.naming.checkpoint import EncoderUnavailable
from conceptlens.naming.crops import Crop
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.vocabulary import SHIPPED, load_words, prompt, shipped_embeddings


def picture(path, seed=0):
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 60, 3), dtype=np.uint8)).save(path)
    return Crop(ImageFile.at(path), (10, 4, 42, 36))


def test_clip_gives_what_transformers_gives(clip, tmp_path):
    from transformers import CLIPModel, CLIPProcessor

    crop, words = picture(tmp_path / "a.png"), ["cat", "a much longer phrase"]
    inputs = CLIPProcessor.from_pretrained(clip)(
        text=[f"a photo of {word}" for word in words],
        images=Image.open(crop.path).crop(crop.box),
        padding=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        expected = CLIPModel.from_pretrained(clip)(**inputs)
    encoder = Encoder(clip, precision="fp32")
    np.testing.assert_allclose(encoder.crops([crop]), expected.image_embeds, atol=1e-3)
    np.testing.assert_allclose(encoder.words(words).embeddings, expected.text_embeds, atol=1e-3)
    assert Encoder(clip, precision="bf16").crops([crop])[0] @ expected.image_embeds[0].numpy() > 0.999


def test_the_same_content_is_encoded_once_and_other_weights_encode_again(clip, retrained_clip, tmp_path):
    crops = [picture(tmp_path / "a.png"), picture(tmp_path / "copy.png"), picture(tmp_path / "b.png", 1)]
    folder = shutil.copytree(clip, tmp_path / "encoder")
    first, second = Encoder(folder), Encoder(clip)
    embeddings = first.crops(crops)
    np.testing.assert_array_equal(second.crops(crops), embeddings)
    assert (first.encoded, second.encoded) == (2, 0)
    assert "towers" not in vars(second)

    shutil.copy(retrained_clip / "model.safetensors", folder)
    assert not np.allclose(Encoder(folder).crops(crops), embeddings, atol=0.01)


def test_a_changed_file_never_enters_the_cache_under_its_old_name(clip, tmp_path):
    crop = picture(tmp_path / "a.png")
    picture(crop.path, seed=1)
    with pytest.raises(ConceptLensError, match="has changed"):
        Encoder(clip).crops([crop])


def test_a_crop_of_a_large_turned_jpeg_shows_the_right_part(tmp_path):
    shown = Image.new("RGB", (800, 1600), "blue")
    shown.paste("red", (400, 800, 800, 1200))
    exif = Image.Exif()
    exif[0x0112] = 6
    shown.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / "a.jpg", exif=exif)
    crop = Crop(ImageFile.at(path), (400, 800, 800, 1200)).read(100)
    assert crop.size == (100, 100)
    np.testing.assert_allclose(np.asarray(crop).mean((0, 1)), (255, 0, 0), atol=8)


def test_two_processes_share_a_cache_without_importing_torch():
    program = """
import sys, numpy as np
import conceptlens.naming.names, conceptlens.naming.search
from conceptlens.naming.cache import EmbeddingCache
for n in range(int(sys.argv[1]), 40, int(sys.argv[2])):
    EmbeddingCache("shared").write({str(n): np.full(8, n)})
assert not {"torch", "transformers"} & set(sys.modules)
"""
    writers = [subprocess.Popen([sys.executable, "-c", program, *steps]) for steps in ("01", "12")]
    assert [each.wait() for each in writers] == [0, 0]
    found = EmbeddingCache("shared").read(map(str, range(40)))
    assert [found[str(n)].tolist() for n in range(40)] == [[n] * 8 for n in range(40)]


def test_unusable_encoders_are_refused(clip, tmp_path):
    with pytest.raises(EncoderUnavailable, match="lacks config"):
        Encoder(tmp_path).texts(["cat"])
    with pytest.raises(EncoderUnavailable, match="not a folder"):
        Encoder(tmp_path / "absent").texts(["cat"])
    weights = shutil.copytree(clip, tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(EncoderUnavailable, match="cannot be loaded"):
        Encoder(weights.parent).texts(["cat"])


def test_a_vocabulary_reads_the_same_however_it_was_saved(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeffDog\r\n\r\n  traffic   light \rcafe\u0301\r\ndog\r\n".encode())
    assert load_words(path, extra=["DOG", "cat"]) == ["Dog", "traffic light", "café", "cat"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Vocabulary not found"),
        (b"one", "takes 2 to"),
        (b"caf\xe9\ndog", "UTF-8"),
        (b"a\n" + b"b," * 200, "a line"),
    ],
)
def test_bad_vocabularies_are_refused(tmp_path, content, message):
    if content:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(ConceptLensError, match=message):
        load_words(tmp_path / "words.txt")


def test_the_shipped_embeddings_cover_the_vocabulary_and_are_what_siglip_gives(clip):
    words, encoder = load_words(), Encoder(precision="fp32")
    assert 5000 <= len(words) <= 10_000
    assert SHIPPED.stat().st_size < 10e6
    shipped = encoder.words(words).embeddings
    assert encoder.encoded == 0

    sample = np.random.default_rng(0).choice(len(words), 8, replace=False)
    again = encoder.texts([prompt(words[place]) for place in sample])
    assert (again * shipped[sample]).sum(1).min() > 0.999
    assert (again @ shipped.T).argmax(1).tolist() == sample.tolist()
    assert shipped_embeddings(Encoder(clip).checkpoint.weights) == {}
