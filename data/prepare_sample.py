"""Make ``timit-sample/`` from the TIMIT sample in conda-forge's nltk_data 2022.05.27.

micromamba create -p nltk --no-deps -c conda-forge nltk_data=2022.05.27
python data/prepare_sample.py nltk/lib/nltk_data/corpora/timit
"""

import sys
from pathlib import Path

import soundfile


def prepare(source: Path, target: Path) -> None:
    """Recode each sentence losslessly, and copy its phone alignment and text."""
    for wav in sorted(source.glob("dr?-*/*.wav")):
        folder = target.joinpath(*wav.parent.name.split("-"))
        folder.mkdir(parents=True, exist_ok=True)
        samples, sample_rate_hz = soundfile.read(wav, dtype="int16")
        soundfile.write(folder / f"{wav.stem}.flac", samples, sample_rate_hz, compression_level=1)
        for suffix in (".phn", ".txt"):
            (folder / f"{wav.stem}{suffix}").write_bytes(wav.with_suffix(suffix).read_bytes())


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), Path(__file__).parent / "timit-sample")
