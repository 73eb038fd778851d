"""What each step of the recognizer's scoring adds."""

import numpy as np
import pandas as pd

from speakerlab import metrics
from speakerlab.corpora.corpus import Corpus
from speakerlab.evaluation.conditions import Test
from speakerlab.recognition.embedding import Band, Embedding, stack_embeddings
from speakerlab.recognition.neural import NeuralBackground
from speakerlab.recognition.recognizer import SpeakerRecognizer
from speakerlab.recognition.scoring import split_embeddings
from speakerlab.studies.open_set import embed_tests, get_labels, score_embeddings


def compute_cosines(recognizer: SpeakerRecognizer, embeddings: list[Embedding | None]) -> np.ndarray:
    """Return raw cosines ``(n_tests, n_enrolled)``, in the wide band where a test and all enrolled speakers have it."""
    enrolled = [recognizer.enrolled_speakers[name].embedding for name in recognizer.speakers]
    cosines = np.full((len(embeddings), len(enrolled)), -np.inf)
    for band in [Band.NARROW, Band.WIDE] if all(e.is_wideband for e in enrolled) else [Band.NARROW]:
        if usable := {row: test for row, test in enumerate(embeddings) if test and band in test.sums}:
            background = recognizer.background
            projection = background.build_projection(band) if isinstance(background, NeuralBackground) else None
            left, right = (
                split_embeddings(stack_embeddings(side, band)[0], projection)[0]
                for side in (list(usable.values()), enrolled)
            )
            cosines[list(usable)] = left @ right.T
    return cosines


def run_recognizer_ablation(recognizer: SpeakerRecognizer, tests: Corpus, test: Test) -> pd.DataFrame:
    """Return trials as `evaluation.run_trials` does, with each step of the scoring as a ``system``.

    Scores are marked as calibrated, so that `summarise` does not standardize them across the enrolled speakers.
    """
    embeddings, speakers = embed_tests(recognizer, tests, test), recognizer.speakers
    steps = {
        "cosine": compute_cosines(recognizer, embeddings),
        "plus cohort and calibration": np.hstack(
            [score_embeddings(recognizer.select_speakers([name]), embeddings) for name in speakers]
        ),
        "plus other enrolled speakers": score_embeddings(recognizer, embeddings),
    }
    labels = get_labels(speakers, tests)
    table = pd.DataFrame({"speaker": [recording.speaker for recording in tests], "label": labels, "calibrated": True})
    return pd.concat(
        [table.assign(system=name, wrong=metrics.is_wrong(s, labels), scores=list(s)) for name, s in steps.items()],
        ignore_index=True,
    )
