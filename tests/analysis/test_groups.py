import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from planted_copies import KINDS, recompressed

from conceptlens.analysis.groups import DESCRIPTOR_SIZE, Groups, candidates, descriptor, find_groups
from conceptlens.data.images import list_images
from conceptlens.errors import ConceptLensError


def photograph(rng, width=128, height=96):
    """Coloured clouds with structure at every scale, as a photograph has."""
    total = np.zeros((height, width, 3))
    for cell in (32, 16, 8, 4):
        shape = (height // cell + 1, width // cell + 1)
        noise = (rng.integers(0, 200, (*shape, 1)) + rng.integers(0, 56, (*shape, 3))).astype(np.uint8)
        total += (np.asarray(Image.fromarray(noise).resize((width, height))) - 128.0) * cell / 60
    return Image.fromarray((total + 128).clip(0, 255).astype(np.uint8))


def video(rng, frames, speed):
    """A camera that pans over a long photograph, by `speed` pixels a frame."""
    panorama = photograph(rng, 128 + frames * speed)
    return [panorama.crop((frame * speed, 0, frame * speed + 128, 96)) for frame in range(frames)]


def with_shapes(background, rng, count, sides=(12, 48)):
    picture = background.copy()
    for _ in range(count):
        corner = rng.integers(4, (80, 48))
        box = [*corner.tolist(), *(corner + rng.integers(*sides, 2)).tolist()]
        pen = ImageDraw.Draw(picture)
        (pen.ellipse if rng.random() < 0.5 else pen.rectangle)(box, tuple(rng.integers(0, 90, 3).tolist()))
    return picture


def group(pictures, names=None, group_by=None):
    names = names or [f"image_{number:04}.png" for number in range(len(pictures))]
    descriptors = np.array([descriptor(np.asarray(picture)) for picture in pictures])
    digests = [hashlib.sha256(picture.tobytes()).hexdigest() for picture in pictures]
    return find_groups(descriptors, names, digests, group_by)


def sets(groups):
    return sorted(images.tolist() for images in groups.copies())


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_descriptor_hardly_depends_on_size_or_stretch(rng):
    picture = photograph(rng)
    small, large = (descriptor(np.asarray(picture.resize(size))) for size in ((224, 224), (2000, 900)))
    assert small.shape == (DESCRIPTOR_SIZE,) and small.dtype == np.uint8
    assert np.abs(small.astype(int) - large).mean() < 1
    assert (descriptor(np.full((1, 1, 3), 7, np.uint8)) == 7).all()


@pytest.mark.parametrize("kind", KINDS)
def test_planted_copies_are_found_and_nothing_else(rng, kind):
    originals = [photograph(rng) for _ in range(40)]
    groups = group(originals + [KINDS[kind](picture, rng) for picture in originals[:20]])
    assert sets(groups) == [[number, number + 40] for number in range(20)]
    assert groups.count == 40
    assert set(groups.reasons.values()) == {("copies",)}
    assert "40 are copies or near copies of 20 pictures" in groups.summary


def test_the_search_by_cells_finds_the_copies_too(rng, monkeypatch):
    monkeypatch.setattr(candidates, "_EXHAUSTIVE_UP_TO", 100)
    monkeypatch.setattr(candidates, "_IMAGES_PER_CELL", 10)
    originals = [photograph(rng) for _ in range(150)]
    found = sets(group(originals + [KINDS["all_at_once"](picture, rng) for picture in originals[:60]]))
    assert len(found) >= 57
    assert all(copy == original + 150 for original, copy in found)


@pytest.mark.parametrize("name", ["image_{photo:02}{copy}.jpg", "photo{photo:02}_{copy}.jpg"])
def test_a_photograph_saved_ten_times_is_a_set_of_copies_and_no_video(rng, name):
    bright = [ImageEnhance.Brightness(photograph(rng)).enhance(1.7) for _ in range(12)]
    factors = np.linspace(0.95, 1.05, 10)
    pictures = [ImageEnhance.Brightness(each).enhance(factor) for each in bright for factor in factors]
    groups = group(pictures, [name.format(photo=number // 10, copy=number % 10) for number in range(120)])
    assert sets(groups) == np.arange(120).reshape(12, 10).tolist()
    assert (groups.sequence == -1).all()


def test_many_augmented_copies_without_their_original_form_one_set(rng):
    originals = [photograph(rng) for _ in range(3)]
    pictures = [KINDS["all_at_once"](each, rng) for each in originals for _ in range(40)]
    assert sets(group(pictures)) == np.arange(120).reshape(3, 40).tolist()


@pytest.mark.parametrize("shapes", [0, 1, 2, 3])
@pytest.mark.parametrize("noise", [0, 8])
def test_simple_pictures_stay_alone(rng, shapes, noise):
    pictures = []
    for number in range(150):
        plain = with_shapes(Image.new("RGB", (128, 96), (100 + number, 200, 180)), rng, shapes)
        pixels = np.asarray(plain) + rng.normal(0, noise, (96, 128, 1))
        pictures.append(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
    groups = group(pictures)
    assert groups.count == 150
    assert groups.reasons == {}


def test_equal_files_are_copies_however_simple():
    assert sets(group([Image.new("RGB", (8, 8), colour) for colour in ("red", "blue", "red")])) == [[0, 2]]


def test_a_fixed_camera_makes_no_copies_and_hides_none(rng):
    background = photograph(rng)
    pictures = [with_shapes(background, rng, 1, (12, 24)) for _ in range(100)]
    groups = group([*pictures, recompressed(pictures[7], rng, (80, 90))])
    assert sets(groups) == [[7, 100]]
    assert groups.count == 100


def test_classes_in_a_row_are_no_video(rng):
    backgrounds = [photograph(rng) for _ in range(4)]
    assert group([with_shapes(each, rng, 3) for each in backgrounds for _ in range(40)]).count == 160


@pytest.mark.parametrize("speed", [1, 4, 12])
def test_a_video_is_cut_into_stretches_and_its_frames_are_no_copies(rng, speed):
    groups = group(video(rng, 150, speed))
    assert (groups.sequence == 0).all()
    assert groups.position.tolist() == list(range(150))
    assert 4 <= groups.count <= 19
    assert sets(groups) == []
    assert set(groups.reasons.values()) == {("frames",)}
    frames = np.arange(150)
    related, apart = groups.related(frames, frames), np.abs(frames[:, None] - frames)
    assert related[apart <= 8].all()
    assert not related[apart > 75].any()


def test_short_clips_are_one_group_each(rng):
    pictures = [frame for _ in range(10) for frame in video(rng, 6, 8)]
    groups = group(pictures, [f"clip{number // 6}/{number % 6}.jpg" for number in range(60)])
    assert groups.group.tolist() == (np.arange(60) // 6).tolist()
    assert not groups.related(np.arange(6), np.arange(6, 60)).any()


def test_a_video_among_photographs_takes_few_of_them_in(rng):
    stills = [photograph(rng) for _ in range(120)]
    groups = group(stills[:60] + video(rng, 40, 8) + stills[60:])
    assert (groups.sequence[62:98] == 0).all()
    assert (groups.sequence[:55] == -1).all() and (groups.sequence[105:] == -1).all()


def test_a_video_split_at_random_is_one_sequence(rng):
    names = [f"{rng.choice(['train', 'val'])}/f{n}_jpg.rf.{rng.bytes(16).hex()}.jpg" for n in range(60)]
    groups = group(video(rng, 60, 8), names)
    assert groups.position.tolist() == list(range(60))


def test_copies_of_frames_are_copies_and_chain_nothing(rng):
    frames = video(rng, 100, 4)
    names = [f"train/a{n}.jpg" for n in range(100)] + [f"test/b{n}.jpg" for n in range(95)]
    groups = group(frames + [recompressed(frame, rng, (80, 90)) for frame in frames[5:]], names)
    assert sets(groups) == [[number, number + 95] for number in range(5, 100)]
    assert groups.count >= 4
    assert groups.reasons[groups.group[50]] == ("copies", "frames")


def test_the_order_of_the_images_does_not_matter(rng):
    stills = [photograph(rng) for _ in range(20)]
    pictures = video(rng, 40, 3) + stills + [KINDS["all_at_once"](each, rng) for each in stills * 2]
    names = [f"{'video' if number < 40 else 'still'}{number}.jpg" for number in range(100)]
    order = rng.permutation(100)
    first, second = group(pictures, names), group([pictures[i] for i in order], [names[i] for i in order])
    for field in ("group", "copy_set", "sequence", "position", "stretch"):
        assert np.array_equal(getattr(first, field)[order], getattr(second, field))


def test_related_is_the_same_group_or_the_next_stretch():
    stretch, none = np.array([-1, -1, 0, 0, 1, 2, 4, -1]), np.full(8, -1)
    groups = Groups(np.array([0, 1, 2, 2, 3, 4, 5, 0]), none, none, none, stretch, none)
    a, b = np.array([7, 0, 1, 2, 4, 4, 5, 6]), np.arange(8)
    neighbours = (stretch[:, None] >= 0) & (stretch >= 0) & (np.abs(stretch[:, None] - stretch) <= 1)
    assert np.array_equal(groups.related(a, b), (neighbours | (groups.group[:, None] == groups.group))[a])


NAMES = ["a/p1_left.jpg", "a/p2_left.jpg", "b/p1_right.jpg", "b/other.jpg", "c/more.jpg"]


@pytest.mark.parametrize(
    ("group_by", "together"),
    [("folder", [(0, 1), (2, 3)]), (r"p\d", [(0, 2)]), (r"p\d_(left|right)", [(0, 1)])],
)
def test_the_users_rule(rng, group_by, together):
    groups = group([photograph(rng) for _ in NAMES], NAMES, group_by)
    pairs = np.argwhere(np.triu(groups.related(np.arange(5), np.arange(5)), 1))
    assert list(map(tuple, pairs.tolist())) == together
    assert set(groups.reasons.values()) == {("rule",)}
    assert group_by in groups.summary


def test_a_counter_that_runs_through_the_users_groups_does_not_chain_them(rng):
    groups = group(video(rng, 100, 8), [f"part{n // 25}/{n}.jpg" for n in range(100)], "folder")
    assert groups.group.tolist() == (np.arange(100) // 25).tolist()


@pytest.mark.parametrize(
    ("group_by", "message"),
    [("p(", "not a regular expression"), ("patient", "matches no"), ("", "matches no"), ("jpg", "one group")],
)
def test_a_useless_rule_is_refused(rng, group_by, message):
    with pytest.raises(ConceptLensError, match=f"--group-by.*{message}"):
        group([photograph(rng) for _ in NAMES], NAMES, group_by)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_very_few_images(rng, count):
    groups = group([photograph(rng) for _ in range(count)])
    assert groups.count == count
    assert groups.summary.startswith("No copies")


def _group_folder(folder):
    files = list_images(folder)
    descriptors = np.array([descriptor(np.asarray(Image.open(file).convert("RGB"))) for file in files])
    names = [file.relative_to(folder).as_posix() for file in files]
    return files, find_groups(descriptors, names, names)


def test_camvids_drives_are_its_sequences(real_data):
    files, groups = _group_folder(real_data / "camvid" / "images")
    drives = {(file.name[:6], int(sequence)) for file, sequence in zip(files, groups.sequence, strict=True)}
    assert sorted(drives) == [("0001TP", 0), ("0006R0", 1), ("0016E5", 2)]
    assert 20 <= groups.count <= 60
    assert sets(groups) == []


@pytest.mark.parametrize("name", ["bccd", "trashnet"])
def test_one_microscope_or_backdrop_leaves_images_alone(real_data, name):
    files, groups = _group_folder(real_data / name)
    assert groups.count >= 0.97 * len(files)


def test_handwritten_digits_are_no_copies(real_data):
    files, groups = _group_folder(real_data / "mnist")
    assert groups.count == len(files)
