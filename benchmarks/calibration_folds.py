"""Check the calibration on corpora that it was not fitted on.

Usage: ``python benchmarks/calibration_folds.py conditions.csv``

For each corpus in turn, the calibration is fitted on the other corpora's conditions. Each CSV row gives one held-out
condition's false accept and miss rates at the default threshold, for one gallery size and one class of test duration.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from speakerlab import SpeakerRecognizer, load_corpus, workers
from speakerlab.recognition.embedding import Band
from speakerlab.recognition.scoring import combine_features
from speakerlab.recognition.training import calibration as fitting
from speakerlab.recognition.training.background import build_condition, embed_condition, select_band

FALSE_ACCEPT_RATE = 0.05
BAND = Band.WIDE


def iterate_rates(calibration, condition):
    rng = np.random.default_rng(1)
    duration_classes = np.searchsorted(fitting.DURATION_EDGES_S, condition.tests.speech_s)
    for size in fitting.ENROLLED_COUNTS:
        outcomes = []
        for gallery in fitting.iterate_galleries(condition, size, rng):
            scores = combine_features(gallery.features.score, calibration.score_weights)
            count, speech_s = scores.shape[1], condition.tests.speech_s
            thresholds = calibration.compute_thresholds(gallery.features, speech_s, count, FALSE_ACCEPT_RATE, count)
            is_named = (scores >= thresholds) & (scores == scores.max(1, keepdims=True))
            outcomes.append((gallery.is_impostor, is_named.any(1), (is_named & gallery.is_target).any(1)))
        is_impostor, is_accepted, is_right = np.array(outcomes).swapaxes(0, 1)
        for index, duration_s in enumerate(fitting.DURATIONS_S):
            if (is_selected := duration_classes == index).sum() >= fitting.MIN_TAIL_TEST_COUNT:
                accepted, right = is_accepted[is_impostor & is_selected], is_right[~is_impostor & is_selected]
                yield size, duration_s, is_selected.sum(), accepted.mean(), 1 - right.mean()


def check_folds(conditions, corpus_names, is_pretrained):
    rows = []
    for held_out in sorted({corpus_names[name] for name in conditions}):
        fitted_conditions = [c for name, c in conditions.items() if corpus_names[name] != held_out]
        calibration = fitting.fit_calibration(fitted_conditions, is_pretrained=is_pretrained)
        for name, condition in conditions.items():
            if corpus_names[name] == held_out:
                rows += [(name, *rates) for rates in iterate_rates(calibration, condition)]
    return pd.DataFrame(rows, columns=["subset", "enrolled", "speech_s", "tests", "accepted", "missed"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions")
    parser.add_argument("--embedding")
    options = parser.parse_args()
    corpus, background = load_corpus(options.conditions), SpeakerRecognizer(embedding=options.embedding).background
    conditions, corpus_names = {}, {}
    for name in (name for name in corpus.subsets if "gsm" not in name):
        subset = corpus.filter_recordings(lambda recording, name=name: recording.subset == name)
        with workers(-1):
            speakers = embed_condition(background, list(subset.by_speaker().values()))
        conditions[name] = build_condition(select_band(speakers, BAND), background.scorers[BAND].cohort, BAND)
        corpus_names[name] = subset.speakers[0].split("-")[0]
    rates = check_folds(conditions, corpus_names, is_pretrained=bool(background.pretrained))
    rates.to_csv(sys.stdout, index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
