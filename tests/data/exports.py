"""One small scene, written in every label format as its tools write it."""

import json
from itertools import groupby

import numpy as np
from PIL import Image

from conceptlens.data import masks
from conceptlens.data.dataset import Tally
from conceptlens.data.formats import open_dataset

HEIGHT, WIDTH = SIZE = 24, 40
NAMES = ["background", "car", "vélo"]
# image → (class id, (x0, y0, x1, y1))
SCENE = {
    "a": [(1, (4, 2, 14, 10)), (1, (30, 0, 40, 6)), (2, (20, 8, 36, 20))],
    "b": [(2, (0, 12, 10, 24))],
}
CITYSCAPES = {1: (26, "car"), 2: (33, "bicycle")}


def filled(box, size=SIZE):
    mask = np.zeros(size, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def corners(box):
    x0, y0, x1, y1 = box
    return [x0, y0, x1, y0, x1, y1, x0, y1]


def expected(names=NAMES):
    result = {}
    for image, objects in SCENE.items():
        for id, box in objects:
            result[image, names[id]] = result.get((image, names[id]), False) | filled(box)
    return result


def class_ids(image, dtype=np.uint8, id_of=lambda id, place: id):
    ids = np.zeros(SIZE, dtype)
    for place, (id, box) in enumerate(SCENE[image], 1):
        ids[filled(box)] = id_of(id, place)
    return ids


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
        path.write_bytes(text.encode())
    return path


def photo(seed=0, size=SIZE):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def photos(folder, ending=".jpg"):
    for seed, name in enumerate(SCENE):
        write(folder / f"{name}{ending}", photo(seed))


def palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return image


def coco_document():
    objects = [(image, *each) for image, name in enumerate(SCENE) for each in SCENE[name]]
    return {
        "images": [
            {"id": id, "file_name": f"{name}.jpg", "height": HEIGHT, "width": WIDTH}
            for id, name in enumerate(SCENE)
        ],
        "categories": [{"id": id, "name": NAMES[id], "supercategory": "vehicle"} for id in (1, 2)],
        "annotations": [
            {
                "id": id,
                "image_id": image,
                "category_id": kind,
                "segmentation": [corners(box)],
                "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]],
                "iscrowd": 0,
            }
            for id, (image, kind, box) in enumerate(objects)
        ],
    }


def coco(root, document=None):
    photos(root / "images")
    return write(root / "instances.json", document or coco_document())


def coco_rle(root):
    document = coco_document()
    first, second = document["annotations"][:2]
    counts = masks.encode(filled(SCENE["a"][0][1]))["counts"]
    first["segmentation"] = {"size": list(SIZE), "counts": counts.decode()}
    counts = masks.encode(filled(SCENE["a"][1][1]))["counts"]
    second["segmentation"] = {"size": list(SIZE), "counts": masks.run_lengths(counts).tolist()}
    return coco(root, document)


def panoptic(root):
    photos(root / "images")
    document = coco_document() | {"annotations": []}
    for image, name in enumerate(SCENE):
        ids = class_ids(name, np.int32, lambda _, place: place * 70_001)
        colours = np.stack([ids & 255, ids >> 8 & 255, ids >> 16], axis=-1).astype(np.uint8)
        write(root / "panoptic" / f"{name}.png", colours)
        segments = [{"id": at * 70_001, "category_id": id} for at, (id, _) in enumerate(SCENE[name], 1)]
        document["annotations"].append(
            {"image_id": image, "file_name": f"{name}.png", "segments_info": segments}
        )
    return write(root / "panoptic.json", document)


def voc_masks(root):
    photos(root / "JPEGImages")
    for name in SCENE:
        write(root / "SegmentationClass" / f"{name}.png", palette(class_ids(name)))
        objects = class_ids(name, id_of=lambda _, place: place)
        write(root / "SegmentationObject" / f"{name}.png", palette(objects))
    return write(root / "class_names.txt", "\n".join(NAMES) + "\n")


def voc_text(name):
    objects = "".join(
        f"  <object>\n    <name>{NAMES[id]}</name>\n    <bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>\n  </object>\n"
        for id, (x0, y0, x1, y1) in SCENE[name]
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n  <filename>{name}.jpg</filename>\n  {size}\n{objects}</annotation>\n"


def voc_boxes(root):
    photos(root / "JPEGImages")
    write(root / "ImageSets" / "Main" / "val.txt", "a\nb\n")
    write(root / "Annotations" / "b.xml", voc_text("b"))
    return write(root / "Annotations" / "a.xml", voc_text("a"))


def yolo_line(id, box, as_box):
    x0, y0, x1, y1 = box
    values = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0] if as_box else corners(box)
    return " ".join([str(id - 1), *(f"{v / SIZE[1 - at % 2]:.6f}" for at, v in enumerate(values))])


def yolo(root, split="val"):
    photos(root / "images" / split)
    for name, objects in SCENE.items():
        lines = [yolo_line(id, box, as_box=place == 1) for place, (id, box) in enumerate(objects)]
        write(root / "labels" / split / f"{name}.txt", "\n".join(lines) + "\n")
    return write(
        root / "data.yaml", f"path: .\n{split}: images/{split}\nnc: 2\nnames:\n  0: car\n  1: vélo\n"
    )


def labelme_document(name):
    shapes = [
        {
            "label": NAMES[id],
            "points": np.reshape(corners((x0, y0, x1 - 1, y1 - 1)), (4, 2)).tolist(),  # ends are included
            "group_id": None,
            "shape_type": "polygon",
        }
        for id, (x0, y0, x1, y1) in SCENE[name]
    ]
    return {"shapes": shapes, "imagePath": f"{name}.jpg", "imageHeight": HEIGHT, "imageWidth": WIDTH}


def labelme(root):
    photos(root)
    write(root / "b.json", labelme_document("b"))
    return write(root / "a.json", labelme_document("a"))


def mask_folders(root):
    photos(root / "images")
    for name in SCENE:
        write(root / "masks" / f"{name}.png", class_ids(name))
    return write(root / "classes.csv", "id,name\n" + "".join(f"{i},{n}\n" for i, n in enumerate(NAMES)))


def cityscapes(root, split="val"):
    photos(root / "leftImg8bit" / split / "ulm", "_leftImg8bit.png")
    for name in SCENE:
        ids = class_ids(name, np.uint16, lambda id, place: CITYSCAPES[id][0] * 1000 + place)
        path = write(root / "gtFine" / split / "ulm" / f"{name}_gtFine_instanceIds.png", ids)
    return path


def cvat_text(body):
    return f'<?xml version="1.0"?>\n<annotations>\n<version>1.1</version>\n{body}</annotations>\n'


def cvat_shape(place, id, box):
    """A box, a polygon or a painted mask, by its place."""
    x0, y0, x1, y1 = box
    points = ";".join(f"{x}.00,{y}.00" for x, y in np.reshape(corners(box), (4, 2)))
    patch = f'left="{x0}" top="{y0}" width="{x1 - x0}" height="{y1 - y0}"'
    return [
        f'<box label="{NAMES[id]}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}" rotation="0.00"/>',
        f'<polygon label="{NAMES[id]}" points="{points}"/>',
        f'<mask label="{NAMES[id]}" rle="0, {(x1 - x0) * (y1 - y0)}" {patch}/>',
    ][place]


def cvat(root):
    photos(root / "images")
    body = ""
    for id, name in enumerate(SCENE):
        drawn = "\n".join(cvat_shape(place, *each) for place, each in enumerate(SCENE[name]))
        body += f'<image id="{id}" name="{name}.jpg" width="{WIDTH}" height="{HEIGHT}">\n{drawn}\n</image>\n'
    return write(root / "annotations.xml", cvat_text(body))


def brush(mask):
    """Label Studio's run-length form of a mask: a repeated value for each run, and one row spelt out."""
    values = np.repeat(mask.ravel() * 255, 4).tolist()
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"0{2:02b}{4 * WIDTH - 2:08b}" + "".join(f"{value:08b}" for value in values[: 4 * WIDTH - 1])
    for value, run in groupby(values[4 * WIDTH - 1 :]):
        bits += f"1{3:02b}{len(list(run)) - 1:016b}{value:08b}"
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def label_studio_result(kind, label, **value):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    return {"type": kind, "from_name": "label", **size, "value": {**value, kind: [label]}}


def label_studio_tasks():
    tasks = []
    for name, objects in SCENE.items():
        results = []
        for place, (id, box) in enumerate(objects):
            points = np.reshape(corners(box), (4, 2)) * 100 / SIZE[::-1]
            (x, y), (width, height) = points[0], points[2] - points[0]
            kind, value = [
                ("rectanglelabels", {"x": x, "y": y, "width": width, "height": height, "rotation": 0}),
                ("brushlabels", {"format": "rle", "rle": brush(filled(box))}),
                ("polygonlabels", {"points": points.tolist()}),
            ][place]
            results.append(label_studio_result(kind, NAMES[id], **value))
        tasks.append({"data": {"image": f"/data/upload/3/{name}.jpg"}, "annotations": [{"result": results}]})
    return tasks


def label_studio(root, tasks=None):
    photos(root / "images")
    return write(root / "project-3.json", tasks or label_studio_tasks())


def kitti(root):
    photos(root / "training" / "image_2")
    for name, objects in SCENE.items():
        lines = (
            f"{NAMES[id]} 0.00 0 -1.58 {' '.join(map(str, box))} 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
            for id, box in objects
        )
        path = write(root / "training" / "label_2" / f"{name}.txt", "".join(lines))
    return path


def box_rows(form=lambda *box: box):
    """Image, class and the box in some form."""
    return [(f"{name}.jpg", NAMES[id], *form(*box)) for name, objects in SCENE.items() for id, box in objects]


def table(header, rows, separator=","):
    return "".join(
        separator.join(map(str, row)) + "\n" for row in [*([header.split()] if header else []), *rows]
    )


def csv_boxes(root):
    photos(root / "images")
    rows = box_rows(lambda *box: (*box, WIDTH, HEIGHT))
    return write(root / "labels.csv", table("filename class xmin ymin xmax ymax width height", rows))


def hugging_face(root, form=lambda x0, y0, x1, y1: [x0, y0, x1 - x0, y1 - y0], split="train"):
    photos(root / split)
    lines = ""
    for name, objects in SCENE.items():
        found = {"bbox": [form(*box) for _, box in objects], "category": [NAMES[id] for id, _ in objects]}
        lines += json.dumps({"file_name": f"{name}.jpg", "objects": found}, ensure_ascii=False) + "\n"
    return write(root / split / "metadata.jsonl", lines)


def mask_yaml(root):
    """The masks hold 7 for the background, and 20 more than each other id."""
    photos(root / "images" / "val")
    for name in SCENE:
        write(root / "truth" / "val" / f"{name}.png", np.uint8([7, 21, 22])[class_ids(name)])
    settings = "val: images/val\nmasks_dir: truth\nnames:\n  0: car\n  1: vélo\n"
    return write(root / "data.yaml", settings + "label_mapping:\n  7: ignore_label\n  21: 0\n  22: 1\n")


# The formats below give an image one class.
CLASSES = {"a": "car", "b": "vélo"}


def mvtec(root):
    for seed, (name, concept) in enumerate(CLASSES.items()):
        write(root / "test" / concept / f"{name}.jpg", photo(seed))
        mask = expected()[name, concept].astype(np.uint8) * 255
        path = write(root / "ground_truth" / concept / f"{name}_mask.png", mask)
    return path


def class_folders(root):
    for seed, (name, concept) in enumerate(CLASSES.items()):
        path = write(root / concept / f"{name}.jpg", photo(seed))
    return path


def csv_classes(root):
    photos(root / "images")
    return write(root / "labels.csv", table("file label", [(f"{n}.jpg", c) for n, c in CLASSES.items()]))


def whole_images(classes=CLASSES):
    return {key: np.ones(SIZE, bool) for key in classes.items()}


# Each writer returns one of the label files that it wrote.
WRITERS = {
    coco: "coco",
    coco_rle: "coco",
    panoptic: "coco-panoptic",
    voc_masks: "voc",
    voc_boxes: "voc",
    yolo: "yolo",
    labelme: "labelme",
    mask_folders: "masks",
    cityscapes: "cityscapes",
    cvat: "cvat",
    label_studio: "label-studio",
    kitti: "kitti",
    csv_boxes: "csv-boxes",
    hugging_face: "huggingface",
    mask_yaml: "masks-yaml",
    mvtec: "mvtec",
    class_folders: "class-folders",
    csv_classes: "csv",
}


class Read:
    """A data set, opened and scanned."""

    def __init__(self, data, **options):
        self.dataset, self.tally = open_dataset(data, **options), Tally()
        self.images = list(self.dataset.scan(self.tally))
        self.names = [image.name for image in self.images]
        self.notes = "\n".join(self.tally.lines(shown=10))
        self.masks = {}
        for image in self.images:
            stem = image.name.rpartition("/")[2].partition(".")[0].removesuffix("_leftImg8bit")
            for region in image.regions:
                key = stem, region.concept
                self.masks[key] = self.masks.get(key, False) | masks.decode(region.mask)

    def shows(self, wanted=None):
        wanted = expected() if wanted is None else wanted
        assert self.masks.keys() == wanted.keys(), self.notes
        for key, mask in wanted.items():
            assert np.array_equal(self.masks[key], mask), key
        return True
