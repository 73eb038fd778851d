"""Display names for the identifiers of systems, bases and table columns."""

import re

DISPLAY_NAMES = {
    "mfcc-gmm": "MFCC + GMM",
    "white-gmm": "Whitened + GMM",
    "ica-gmm": "ICA + GMM",
    "mfcc-gpd": "MFCC + GPD",
    "ica-gpd": "ICA + GPD",
    "waveform-fourier": "Waveform, Fourier",
    "waveform-pca": "Waveform, PCA",
    "waveform-ica": "Waveform, ICA",
    "mfcc-ica-ggmm": "MFCC + ICA + GGMM",
    "imfcc-ica-ggmm": "IMFCC + ICA + GGMM",
    "fused-ica-ggmm": "Fused GGMM",
    "fused-ica-ggmm-gpd": "Fused GGMM + GPD",
    "gmm-ubm": "GMM-UBM",
    "ivector-plda": "i-vector + PLDA",
    "recognizer": "Recogniser",
    "published-mfcc-gpd": "MFCC + GPD (published)",
    "published-ica-gpd": "ICA + GPD (published)",
    "published-mfcc-ica-ggmm": "MFCC + ICA + GGMM (published)",
    "published-imfcc-ica-ggmm": "IMFCC + ICA + GGMM (published)",
    "gmm-ubm-64": "GMM-UBM of 64",
    "ggmm-ubm-64": "GGMM-UBM of 64",
    "gmm-ubm-64-gpd": "GMM-UBM of 64 + GPD",
    "none": "No transform",
    "white": "Whitened",
    "fourier": "Fourier",
    "pca": "PCA",
    "ica": "ICA",
    "random": "Random rotation",
    "mfcc": "MFCC",
    "imfcc": "IMFCC",
    "gmm": "GMM",
    "ggmm": "GGMM",
}
#: The test conditions of a corpus. One whose tests have no session has the single condition ``test``.
SESSION_NAMES = {"test": "", "same": "Same session", "cross": "Other session"}
#: The table columns whose values have display names. Other columns may hold users' text, such as speaker names.
IDENTIFIER_COLUMNS = frozenset({"system", "baseline", "basis"})
COLUMN_LABELS = {
    "error_low": "95% low",
    "error_high": "95% high",
    "low": "95% low",
    "high": "95% high",
    "error_sd": "Error SD",
    "eer": "EER",
    "eer_low": "EER low",
    "eer_high": "EER high",
    "min_dcf": "minDCF",
    "min_dcf_low": "minDCF low",
    "min_dcf_high": "minDCF high",
    "cllr": "Cllr",
    "min_cllr": "min Cllr",
    "der": "DER",
    "p_value": "p",
    "p_holm": "p (Holm)",
    "difference_low": "95% low",
    "difference_high": "95% high",
    "training_cpu_s": "Training CPU time (s)",
    "p_against_best": "p against best",
    "saved": "Error reduction",
    "r_squared": "Gabor R²",
    "symmetric_r_squared": "Symmetric R²",
    "seconds": "Duration (s)",
    "snr_db": "SNR (dB)",
    "enrolled": "Gallery size",
    "strangers": "Impostors",
    "strangers_accepted": "Impostors accepted",
    "members": "Enrolled",
    "members_missed": "Enrolled missed",
}
UNITS = {"s": "s", "ms": "ms", "hz": "Hz", "khz": "kHz", "db": "dB", "mb": "MB"}


def get_display_name(name: object) -> str:
    """Return the display name of a system or basis. An unknown name is kept, less the directory of a ``file.py``."""
    text = re.sub(r"^.*[/\\](?=[^/\\]+\.py:)", "", str(name))
    return " / ".join(DISPLAY_NAMES.get(part, part) for part in text.split(" / "))


def capitalize_first(text: str) -> str:
    """Return `text` with a capital first letter. Unlike `str.capitalize`, this keeps the case of the rest."""
    return text[:1].upper() + text[1:]


def get_column_label(column: object) -> str:
    """Return a table column's header: ``spread_ms`` becomes ``Spread (ms)``."""
    name = str(column)
    if name in COLUMN_LABELS or name in DISPLAY_NAMES:
        return (DISPLAY_NAMES | COLUMN_LABELS)[name]
    if not name.isidentifier():
        return name
    stem, _, suffix = name.rpartition("_")
    label = (f"{stem} ({UNITS[suffix]})" if stem and suffix in UNITS else name).replace("_", " ")
    return capitalize_first(label) if name.isascii() else label
