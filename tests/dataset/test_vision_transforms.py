"""Image transforms, against formulas written out pixel by pixel, and against Pillow where it has the same rule."""

import colorsys
import io
import pickle
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import mscc as ms
from mscc.dataset import vision
from mscc.dataset.vision import Border, Inter

RGB = np.random.default_rng(0).integers(0, 256, (12, 18, 3), dtype=np.uint8)
RGB.flags.writeable = False
GRAY = RGB[..., 0]
PIL = Image.fromarray(RGB)
# Each pixel holds its own row and column.
PLACES = np.dstack([*np.mgrid[:12, :18], np.full((12, 18), 255)]).astype(np.uint8)
BOXES = np.array([[2, 3, 4, 5, 7]], np.float32)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    generator = np.random.default_rng(0)
    for name, module in list(sys.modules.items()):
        if name.startswith("mscc.dataset.vision.") and "generator" in vars(module):
            monkeypatch.setattr(module, "generator", lambda: generator)


def assert_levels(actual, expected, within=0):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(np.asarray(actual, float) - np.asarray(expected)).max() <= within


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return np.frombuffer(stream.getvalue(), np.uint8)


def tent(distance):
    return max(0, 1 - abs(distance))


def keys(distance):
    d = abs(distance)
    return 1.25 * d**3 - 2.25 * d**2 + 1 if d < 1 else -0.75 * (d - 1) * (d - 2) ** 2 if d < 2 else 0


def resizing_matrix(old, new, kernel):
    matrix = np.zeros((new, old))
    for row in range(new):
        for source in range(-3, old + 3):
            matrix[row, min(max(source, 0), old - 1)] += kernel(source - ((row + 0.5) * old / new - 0.5))
    return matrix


@pytest.mark.parametrize("size", [(5, 7), (29, 31), (1, 40)])
@pytest.mark.parametrize(("interpolation", "kernel"), [(Inter.BILINEAR, tent), (Inter.BICUBIC, keys)])
def test_an_array_is_resized_at_half_pixel_centres_without_antialiasing(interpolation, kernel, size):
    down, across = resizing_matrix(12, size[0], kernel), resizing_matrix(18, size[1], kernel)
    expected, resize = np.einsum("ih,jw,hwc->ijc", down, across, RGB), vision.Resize(size, interpolation)
    assert_levels(resize(RGB), expected.clip(0, 255), 1)
    assert_levels(resize(RGB.astype(np.float32)), expected, 1e-3)
    assert_levels(resize(GRAY), resize(RGB)[..., 0])
    assert_levels(resize(np.stack([RGB, ~RGB])), [resize(RGB), resize(~RGB)])


def test_the_other_ways_to_resize():
    assert_levels(vision.Resize((4, 6), Inter.NEAREST)(RGB), RGB[::3, ::3])
    assert_levels(vision.Resize((24, 36), Inter.AREA)(RGB), RGB.repeat(2, 0).repeat(2, 1))
    boxes = RGB.repeat(5, 0).reshape(5, 12, 6, 3, 3).mean((1, 3))
    assert_levels(vision.Resize((5, 6), Inter.AREA)(RGB), boxes, 0.501)
    # Pillow's releases differ in which axis they resize first.
    cubic = PIL.resize((23, 12), Image.Resampling.BICUBIC).resize((23, 5), Image.Resampling.BICUBIC)
    assert_levels(vision.Resize((5, 23), Inter.PILCUBIC)(RGB), cubic, 1)
    assert_levels(vision.Resize(7)(PIL), PIL.resize((10, 7), Image.Resampling.BILINEAR))
    assert vision.Resize(7)(RGB.swapaxes(0, 1)).shape == (10, 7, 3)
    assert_levels(vision.ResizedCrop(2, 3, 8, 8, 4, Inter.NEAREST)(RGB), RGB[2:10:2, 3:11:2])


@pytest.mark.parametrize("interpolation", [Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC])
def test_a_warp_by_whole_pixels_moves_them(interpolation):
    assert_levels(vision.Rotate(90, interpolation, expand=True)(RGB), np.rot90(RGB))
    assert_levels(vision.RandomRotation((90, 90), interpolation, expand=True)(PIL), np.rot90(RGB))
    assert_levels(vision.Affine(90, (0, 0), 1, 0, interpolation)(GRAY[:, :12]), np.rot90(GRAY[:, :12], -1))
    shifted = np.concatenate([np.full((12, 9, 3), (1, 2, 3)), RGB[:, :9]], axis=1)
    assert_levels(vision.RandomAffine(0, (0.5, 0.5), resample=interpolation, fill_value=(1, 2, 3))(RGB), shifted)
    corners = np.array([(0, 0), (9, 0), (9, 9), (0, 9)])
    moved = vision.Perspective(corners, corners + np.array([0, 2]), interpolation)
    for image in (RGB, PIL):
        assert_levels(moved(image), np.pad(RGB[:10], ((2, 0), (0, 0), (0, 0))), image is PIL)
    assert vision.Rotate(45, interpolation, fill_value=(1, 2, 3))(RGB)[0, 0].tolist() == [1, 2, 3]


def test_a_warp_reads_a_ramp_at_the_inverse_position():
    places = vision.Affine(0, (0, 0), 2, (45, 0), Inter.BILINEAR)(PLACES.astype(np.float32))
    y, x = np.mgrid[:12, :18] - np.array([5.5, 8.5])[:, None, None]
    assert_levels(places[..., :2], np.dstack([y / 2 + 5.5, (x + y) / 2 + 8.5]), 1 / 32)


@pytest.mark.parametrize("image", [RGB, PIL], ids=["array", "PIL"])
def test_crops_padding_and_flips(image):
    assert_levels(vision.CenterCrop((4, 6))(image), RGB[4:8, 6:12])
    assert_levels(vision.CenterCrop((14, 2))(image), np.pad(RGB[:, 8:10], ((1, 1), (0, 0), (0, 0))))
    assert_levels(vision.Crop((1, 2), 3)(image), RGB[1:4, 2:5])
    for border in Border:
        expected = np.pad(RGB, ((2, 4), (1, 3), (0, 0)), border.value)
        assert_levels(vision.Pad((1, 2, 3, 4), padding_mode=border)(image), expected)
    assert_levels(vision.PadToSize((15, 18), fill_value=9)(image)[:2], [np.full((18, 3), 9), RGB[0]])
    assert_levels(vision.RandomHorizontalFlip(1)(image), RGB[:, ::-1])
    assert_levels(vision.VerticalFlip()(image), RGB[::-1])
    assert_levels(vision.SlicePatches(2, 4)(image)[7], np.pad(RGB[6:, 15:], ((0, 0), (0, 2), (0, 0))))
    assert_levels(vision.TenCrop(4)(PIL)[6], RGB[:4, 3::-1])


def test_a_random_crop_reaches_every_place_and_is_the_same_in_all_columns():
    corners = set()
    for _ in range(100):
        image, mask = vision.RandomCrop((10, 17))(PLACES, PLACES[..., 1])
        assert_levels(mask, image[..., 1])
        corners.add(tuple(image[0, 0, :2].tolist()))
    assert corners == set(np.ndindex(3, 2))
    assert vision.RandomCrop(20, 1, pad_if_needed=True)(np.stack([RGB] * 2)).shape == (2, 20, 20, 3)


def test_a_random_window_has_the_area_and_the_shape_that_were_asked_for():
    arguments = 36, (1 / 3, 1 / 3), (2, 2), Inter.NEAREST
    from_file = vision.RandomCropDecodeResize(*arguments)(vision.encode_png(PLACES))
    for places in (from_file, vision.RandomResizedCrop(*arguments)(PLACES)):
        assert np.ptp(places, axis=(0, 1)).tolist() == [5, 11, 0]
    # No window of that area has that shape, so it is the largest in the middle.
    assert_levels(vision.RandomResizedCrop(12, (1, 1), (1, 1))(RGB), RGB[:, 3:15])


@pytest.mark.parametrize(
    "transform",
    [
        vision.RandomHorizontalFlipWithBBox(1),
        vision.RandomVerticalFlipWithBBox(1),
        vision.ResizeWithBBox((24, 54), Inter.NEAREST),
        vision.RandomCropWithBBox((9, 20), 2, pad_if_needed=True),
        vision.RandomResizedCropWithBBox((12, 24), (1 / 3, 1 / 3), (2, 2), Inter.NEAREST),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_box_follows_its_pixels(transform):
    image = np.zeros((12, 18), np.uint8)
    image[3:8, 2:6] = 1
    for _ in range(10):
        moved, boxes = transform(image, BOXES)
        drawn = np.zeros_like(moved)
        for x, y, width, height, label in boxes.round().astype(int):
            drawn[y : y + height, x : x + width] = label == 7
        assert_levels(moved, drawn)


def test_colors_agree_with_pillow_on_arrays_and_on_pil_images():
    dull = RGB // 3 + 40
    pil = Image.fromarray(dull)
    for transform, expected, within in [
        (vision.AdjustBrightness(2.6), ImageEnhance.Brightness(pil).enhance(2.6), 1),
        (vision.AdjustContrast(0.4), ImageEnhance.Contrast(pil).enhance(0.4), 1),
        (vision.AdjustSaturation(1.6), ImageEnhance.Color(pil).enhance(1.6), 1),
        (vision.RandomColor((0, 0)), pil.convert("L").convert("RGB"), 1),
        (vision.AdjustSharpness(1.8), ImageEnhance.Sharpness(pil).enhance(1.8), 1),
        (vision.AutoContrast(5, 50), ImageOps.autocontrast(pil, 5, 50), 1),
        (vision.Invert(), 255 - dull, 0),
        (vision.Posterize(3), ImageOps.posterize(pil, 3), 0),
        (vision.RandomSolarize((80, 80)), ImageOps.solarize(pil, 80), 0),
        (vision.Solarize((60, 80)), np.where((dull >= 60) & (dull <= 80), 255 - dull, dull), 0),
        (vision.AdjustGamma(0.5), 255 * (dull / 255) ** 0.5, 1),
        (vision.AdjustHue(1 / 3), np.roll(dull, 1, axis=2), 4),
        (vision.AdjustHue(-1 / 3), np.roll(dull, -1, axis=2), 4),
    ]:
        assert_levels(transform(dull), expected, within)
        assert_levels(transform(pil), expected, within)


def test_histograms_blurs_and_color_spaces():
    assert_levels(vision.Equalize()(np.array([[9, 9], [20, 21], [22, 22]], np.uint8)), [[0, 0], [64, 128], [255, 255]])
    flat = np.full((2, 2), 7, np.uint8)
    assert_levels([vision.Equalize()(flat), vision.AutoContrast()(flat)], [flat, flat])
    across, down = np.exp(-(np.arange(-2, 3) ** 2) / 8), np.exp(-(np.arange(-1, 2) ** 2) / 2)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(GRAY, ((1, 1), (2, 2)), "reflect"), (3, 5))
    blurred = windows @ across @ down / (across.sum() * down.sum())
    assert_levels(vision.GaussianBlur((5, 3), (2, 1))(GRAY), blurred, 1.5)
    assert_levels(vision.GaussianBlur((5, 3), (2, 1))(GRAY.astype(float)), blurred, 1e-9)
    hsv = vision.RgbToHsv(is_hwc=True)(RGB / 255)
    assert_levels(hsv[0], [colorsys.rgb_to_hsv(*pixel) for pixel in RGB[0] / 255], 1e-12)
    assert_levels(vision.HsvToRgb(is_hwc=True)(hsv), RGB / 255, 1e-12)
    modes = vision.ConvertMode
    assert_levels(vision.ConvertColor(modes.COLOR_RGB2BGRA)(RGB), np.dstack([RGB[..., ::-1], PLACES[..., 2]]))
    assert_levels(vision.ConvertColor(modes.COLOR_BGR2GRAY)(RGB), RGB @ [0.114, 0.587, 0.299], 0.51)


def test_scales_layouts_and_dtypes():
    normalized, planes = (RGB - np.array([1, 2, 3])) / [4, 5, 6], RGB.transpose(2, 0, 1)
    for result, expected in [
        (vision.Normalize([1, 2, 3], [4, 5, 6])(PIL), normalized),
        (vision.Normalize([1, 2, 3], [4, 5, 6], is_hwc=False)(planes), normalized.transpose(2, 0, 1)),
        (vision.Normalize((1,), (4,))(GRAY), normalized[..., 0]),
        (vision.NormalizePad([1, 2, 3], [4, 5, 6])(RGB), np.dstack([normalized, 0 * GRAY])),
        (vision.Rescale(0.5, -1)(RGB), RGB / 2 - 1),
        (vision.ToTensor()(PIL), planes / 255),
        (vision.ToTensor(ms.float32)(GRAY), GRAY[None] / 255),
        (vision.ToType(ms.float32)(vision.HWC2CHW()(vision.ToNumpy()(vision.ToPIL()(RGB)))), planes),
    ]:
        assert result.dtype == np.float32
        assert_levels(result, expected, 1e-5)


def test_a_result_is_dense_and_the_callers_own():
    image = RGB.copy()
    for transform in (vision.Resize((12, 18)), vision.CenterCrop(4), vision.RandomHorizontalFlip(0), vision.HWC2CHW()):
        result = pickle.loads(pickle.dumps(transform))(image)
        assert result.flags.c_contiguous and result.flags.writeable and not np.shares_memory(result, image)
    assert vision.Erase(1, 2, 3, 4, (5, 6, 7), inplace=True)(image) is image
    assert_levels(image[1:4, 2:6], np.full((3, 4, 3), (5, 6, 7)))


def test_erasing_fills_one_rectangle():
    ones = np.ones((3, 12, 18), np.float32)
    erased = vision.RandomErasing(1, (1 / 12, 1 / 12), (2, 2), (2, 3, 4))(ones)
    rows, columns = np.nonzero(erased[2] == 4)
    assert (np.ptp(rows), np.ptp(columns), len(rows)) == (2, 5, 18)
    areas = {int((vision.CutOut(2, is_hwc=False)(ones)[0] == 0).sum()) for _ in range(100)}
    assert {0, 2, 4} <= areas <= {0, 1, 2, 4}


def test_labels_are_mixed_in_the_proportions_of_the_images():
    levels, labels = np.array([1, 10, 100, 1000], np.float32), np.eye(4, dtype=np.int32)
    images = np.ones((4, 3, 6, 8), np.float32) * levels[:, None, None, None]
    running = vision.MixUp(4, 1, is_single=False)
    cut_mix = vision.CutMixBatch(vision.ImageBatchFormat.NCHW)
    for transform in (vision.MixUpBatch(), cut_mix, vision.MixUp(4, 1), running, running):
        mixed, weights = transform(images, labels)
        np.testing.assert_allclose(mixed.mean((1, 2, 3)), weights @ levels, rtol=1e-4)


def test_policies_give_varied_images_and_keep_most_of_each():
    policies = [vision.AutoAugment(policy) for policy in vision.AutoAugmentPolicy]
    for transform in (*policies, vision.RandAugment()):
        results = [transform(RGB) for _ in range(60)]
        assert {(each.shape, each.dtype.name) for each in results} == {(RGB.shape, "uint8")}
        assert len({each.tobytes() for each in results}) > 15
        assert np.mean([each.any(axis=2) for each in results]) > 0.8
    assert vision.TrivialAugmentWide()(PIL).shape == RGB.shape
    assert_levels(vision.RandomSelectSubpolicy([[(vision.Invert(), 1), (vision.Equalize(), 0)]])(RGB), ~RGB)
    assert {int(vision.UniformAugment([lambda x: x + 1] * 3)(np.zeros(()))) for _ in range(40)} == {0, 1, 2}


def test_every_kind_of_file_decodes_to_rgb():
    palette, gray = PIL.quantize(8), np.dstack([GRAY] * 3)
    for image, kind, expected, within in [
        (Image.fromarray(GRAY), "BMP", gray, 0),
        (Image.fromarray(np.dstack([RGB, GRAY])), "PNG", RGB, 0),
        (palette, "PNG", palette.convert("RGB"), 0),
        (Image.fromarray(GRAY.astype(np.uint16) * 257), "PNG", gray, 0),
        (Image.new("CMYK", (8, 8), (0, 255, 51, 55)), "JPEG", np.full((8, 8, 3), (200, 0, 160)), 2),
    ]:
        data = encoded(image, kind)
        assert_levels(vision.Decode()(data), expected, within)
        assert_levels(vision.Decode(to_pil=True)(np.array(data.tobytes())), expected, within)


def test_files_are_written_and_read_and_only_read_image_follows_exif(tmp_path):
    path, exif = tmp_path / "image", Image.Exif()
    vision.write_png(path, ms.Tensor(GRAY))
    assert_levels(vision.read_image(str(path)), GRAY[..., None])
    exif[0x112] = 6
    vision.write_file(path, encoded(PIL, "JPEG", exif=exif))
    stored = vision.Decode()(vision.read_file(path))
    assert_levels(vision.read_image(path), stored)
    assert_levels(vision.read_image(path, vision.ImageReadMode.COLOR), np.rot90(stored, -1))
    vision.write_file(path, vision.encode_jpeg(RGB)[:-40])
    with pytest.raises(RuntimeError, match=r"cannot read .*image: .* damaged"):
        vision.read_image(path)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: vision.Decode()(b"<html>"), RuntimeError, "Decode: the 6 bytes start with b'<html>'"),
        (lambda: vision.Decode()(vision.encode_png(RGB)[:200]), RuntimeError, "damaged"),
        (lambda: vision.Decode(True)(b""), ValueError, "empty"),
        (lambda: vision.Decode()(RGB), TypeError, "decoded already"),
        (lambda: vision.Resize(4)(vision.encode_png(RGB)), RuntimeError, r"put Decode\(\) first"),
        (lambda: vision.Resize(4)(RGB, RGB), RuntimeError, "takes 1 column"),
        (lambda: vision.Resize(2.5), TypeError, "size must be an integer or a sequence"),
        (lambda: vision.Resize((0, 4)), ValueError, "size must lie in"),
        (lambda: vision.Resize(4, 2), TypeError, "a member of Inter"),
        (lambda: vision.Resize(4, Inter.ANTIALIAS)(RGB), TypeError, "for PIL images"),
        (lambda: vision.RandomResizedCrop(4, (1, 0.5)), ValueError, r"\(min, max\)"),
        (lambda: vision.RandomHorizontalFlip(float("nan")), ValueError, "prob must lie in"),
        (lambda: vision.RandomCrop(13)(RGB), RuntimeError, "pad_if_needed"),
        (lambda: vision.Crop((10, 0), 3)(RGB), RuntimeError, "do not fit"),
        (lambda: vision.Normalize([0, 0], [1, 1])(RGB), RuntimeError, "has 3 channels"),
        (lambda: vision.Grayscale()(RGB), TypeError, r"ToPIL\(\)"),
        (lambda: vision.MixUpBatch()(RGB[None], np.zeros(1)), RuntimeError, "one-hot"),
        (lambda: vision.ResizeWithBBox(4)(RGB, BOXES * 4), RuntimeError, "leaves an image"),
    ],
)
def test_an_error_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_only_files_and_pil_images_need_pillow(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert vision.RandAugment()(vision.Resize(6, Inter.PILCUBIC)(RGB)).shape == (6, 9, 3)
    with pytest.raises(ImportError, match="`vision` extra"):
        vision.Decode()(b"any")
