"""The choices that audio transforms take."""

from enum import Enum


class BorderType(str, Enum):
    """What fills padding, as in the modes of `np.pad`."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class FadeShape(str, Enum):
    """The curve of a fade."""

    QUARTER_SINE = "quarter_sine"
    HALF_SINE = "half_sine"
    LINEAR = "linear"
    LOGARITHMIC = "logarithmic"
    EXPONENTIAL = "exponential"


class GainType(str, Enum):
    """What the gain of `Vol` is: a ratio of amplitudes, a ratio of powers, or decibels."""

    AMPLITUDE = "amplitude"
    POWER = "power"
    DB = "db"


class MelType(str, Enum):
    """The formula of the mel scale. Slaney's is linear below 1 kHz."""

    HTK = "htk"
    SLANEY = "slaney"


class NormMode(str, Enum):
    """The scaling of a DCT."""

    ORTHO = "ortho"
    NONE = "none"


class NormType(str, Enum):
    """The scaling of mel filters: to equal areas with `SLANEY`, or else to a peak of 1."""

    SLANEY = "slaney"
    NONE = "none"


class ResampleMethod(str, Enum):
    """The window on the sinc filter of `Resample`: Hann's or Kaiser's."""

    SINC_INTERPOLATION = "sinc_interpolation"
    KAISER_WINDOW = "kaiser_window"


class ScaleType(str, Enum):
    """What a spectrogram holds."""

    POWER = "power"
    MAGNITUDE = "magnitude"


class WindowType(str, Enum):
    """A periodic window. Kaiser's has beta = 12."""

    BARTLETT = "bartlett"
    BLACKMAN = "blackman"
    HAMMING = "hamming"
    HANN = "hann"
    KAISER = "kaiser"
