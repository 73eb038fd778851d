from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from speakerlab.features.channel import CHANNEL_DIMENSION
from speakerlab.recognition.calibration import CalibratedScorer, Calibration
from speakerlab.recognition.decision import normalize_by_competitors
from speakerlab.recognition.embedding import normalize_length
from speakerlab.recognition.scoring import (
    Cohort,
    combine_features,
    compute_isolation,
    compute_leads,
    compute_trial_features,
    measure_channel_diversity,
)
from speakerlab.recognition.training.calibration import (
    DURATIONS_S,
    RATE_MARGINS,
    SINGLE_SPEAKER_MARGIN,
    Condition,
    fit_calibration,
    iterate_galleries,
)

DIMENSION = 64


def draw_embeddings(rng, voices, channel):
    """Synthetic embeddings: a voice, a shared channel and noise, with a flat noise floor."""
    vectors = voices + channel + 0.8 * rng.normal(size=voices.shape)
    return np.c_[vectors, np.full((len(voices), CHANNEL_DIMENSION), -40)], np.full(len(voices), 2.0)


def draw_condition(rng, cohort, channel_level):
    voices, channel = rng.normal(size=(30, DIMENSION)), channel_level * rng.normal(size=DIMENSION)
    labels = np.arange(30)
    enrollments, tests = (cohort.build_side(*draw_embeddings(rng, v, channel)) for v in (voices, voices.repeat(5, 0)))
    return Condition(enrollments, labels, tests, labels.repeat(5))


@pytest.fixture(scope="module")
def scorer():
    rng = np.random.default_rng(0)
    cohort = Cohort(np.zeros(DIMENSION), normalize_length(rng.normal(size=(200, DIMENSION))))
    return CalibratedScorer(cohort, fit_calibration([draw_condition(rng, cohort, level) for level in (0, 0.4, 0.8)]))


@pytest.mark.parametrize("enrolled_count", [1, 4, 40])
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.2])
def test_the_false_accept_rate_holds_on_a_new_shared_channel(scorer, rng, enrolled_count, rate):
    accepted = []
    for _ in range(20):
        voices, channel = rng.normal(size=(enrolled_count + 200, DIMENSION)), 0.7 * rng.normal(size=DIMENSION)
        gallery = scorer.prepare_gallery(*draw_embeddings(rng, voices[:enrolled_count], channel))
        impostors = draw_embeddings(rng, voices[enrolled_count:], channel)
        scores, thresholds = scorer.score(gallery, *impostors, rate, enrolled_count, False)
        accepted.append((scores >= thresholds).any(1).mean())
    assert 0 < np.mean(accepted) <= rate


def test_each_duration_accepts_its_margin_of_the_rate_on_the_fitted_condition(scorer, rng):
    condition = draw_condition(rng, scorer.cohort, 0)
    calibration = fit_calibration([condition])
    features = compute_trial_features(condition.tests, condition.enrollments, True)
    scores = combine_features(features.score, calibration.score_weights)
    residuals = scores - combine_features(features.threshold, calibration.threshold_weights)
    offsets = calibration.interpolate_offsets(calibration.offsets, 1, np.array(DURATIONS_S), 0.2)
    accepted = (residuals[condition.test_labels[:, None] != condition.enrollment_labels, None] >= offsets).mean(0)
    expected = 0.2 * SINGLE_SPEAKER_MARGIN * np.array(RATE_MARGINS)
    np.testing.assert_allclose(accepted, expected, rtol=0.25)  # the fit samples the enrollments


@pytest.mark.parametrize("enrolled_count", [2, 10])
def test_identification_accepts_its_margin_of_the_rate_on_the_fitted_condition(scorer, rng, enrolled_count):
    condition = draw_condition(rng, scorer.cohort, 0)
    calibration, accepted = fit_calibration([condition]), []
    for gallery in (g for _ in range(5) for g in iterate_galleries(condition, enrolled_count, rng)):
        thresholds = calibration.compute_thresholds(
            gallery.features, condition.tests.speech_s, enrolled_count, 0.1, enrolled_count
        )
        scores = combine_features(gallery.features.score, calibration.score_weights)
        accepted.append((scores >= thresholds)[gallery.is_impostor].any(1).mean())
    assert np.mean(accepted) == pytest.approx(0.1 * RATE_MARGINS[1], rel=0.25)


def test_a_lead_lowers_the_threshold_of_identification_and_not_of_verification(scorer, rng):
    condition = draw_condition(rng, scorer.cohort, 0)
    features = compute_trial_features(condition.tests, condition.enrollments.select_rows(np.arange(4)))
    ahead = features._replace(identification=features.identification | {"lead": features.identification["lead"] + 0.1})
    calibration = scorer.calibration._replace(identification_weights=np.array([5.0, 0, 0, 0]))
    for candidate_count, expected in ((4, 0.5), (1, 0)):
        before, after = (
            calibration.compute_thresholds(f, condition.tests.speech_s, 4, 0.05, candidate_count)
            for f in (features, ahead)
        )
        np.testing.assert_allclose(before - after, expected, atol=1e-9)


@given(arrays(np.float32, (3, 4), elements=st.sampled_from([-0.5, 0.0, 0.25, 1.0])))
def test_leads_equal_their_definition_even_with_ties(cosines):
    expected = [[value - np.delete(row, index).max() for index, value in enumerate(row)] for row in cosines]
    np.testing.assert_array_equal(compute_leads(cosines), expected)


def test_isolation_equals_its_definition(rng):
    vectors = normalize_length(rng.normal(size=(5, DIMENSION)) + np.c_[[0, 1, 1, 1, 1]])
    others = vectors[1:]
    expected = (others @ others.T)[np.triu_indices(4, 1)].mean() - (others @ vectors[0]).mean()
    np.testing.assert_allclose(compute_isolation(vectors), [expected, 0, 0, 0, 0])


def test_the_rate_holds_for_impostors_who_resemble_an_isolated_speaker(scorer, rng):
    accepted = []
    for _ in range(20):
        voices, channel = rng.normal(size=(204, DIMENSION)), 0.5 * rng.normal(size=DIMENSION)
        voices += 0.43 * np.outer(np.where(np.arange(204) < 3, -1, 1), rng.normal(size=DIMENSION))
        gallery = scorer.prepare_gallery(*draw_embeddings(rng, voices[:4], channel))
        impostors = draw_embeddings(rng, voices[4:], channel)
        without_isolation = scorer.calibration.identification_weights * [1, 1, 1, 0]
        scorers = (
            scorer,
            replace(scorer, calibration=scorer.calibration._replace(identification_weights=without_isolation)),
        )
        accepted.append(
            [np.greater_equal(*s.score(gallery, *impostors, 0.05, 4, False)).any(1).mean() for s in scorers]
        )
    with_term, without_term = np.mean(accepted, axis=0)
    assert with_term <= 0.05 < without_term


def test_a_pretrained_network_accepts_less_with_one_speaker_only(scorer, rng, monkeypatch):
    conditions = [draw_condition(rng, scorer.cohort, 0)]
    default, pretrained = (fit_calibration(conditions, is_pretrained=flag) for flag in (False, True))
    assert (pretrained.offsets[0] > default.offsets[0]).all()
    np.testing.assert_array_equal(pretrained.offsets[1:], default.offsets[1:])

    monkeypatch.setattr("speakerlab.recognition.training.calibration.SINGLE_SPEAKER_MARGIN", 1)
    without_margin = fit_calibration(conditions)
    np.testing.assert_allclose(pretrained.offsets[0, :, 0], without_margin.offsets[0, :, 1])  # the rates 0.2 and 0.05


def test_gallery_features_equal_their_definitions(scorer, rng):
    condition = draw_condition(rng, scorer.cohort, 0.5)
    tests, enrolled = condition.tests, condition.enrollments.select_rows(np.arange(4))
    features = compute_trial_features(tests, enrolled).score
    others = enrolled.vectors[[0, 2, 3]]
    assert features["test_gallery"][7, 1] == pytest.approx(3 / 5 * (others @ tests.vectors[7]).mean())
    assert features["enrolled_gallery"][1] == pytest.approx(3 / 5 * (others @ enrolled.vectors[1]).mean())
    nearest = sorted(scorer.cohort.local_vectors @ tests.vectors[7], reverse=True)[1:11]
    assert features["test_cohort"][7, 0] == pytest.approx(np.mean(nearest))


def test_local_centering_equals_its_definition(scorer, rng):
    vector, cohort = normalize_length(rng.normal(size=DIMENSION)), scorer.cohort.vectors
    expected = vector - cohort[np.argsort(-cohort @ vector)[1:21]].mean(0)
    np.testing.assert_allclose(scorer.cohort.center_locally(vector[None])[0], normalize_length(expected), atol=1e-6)


@pytest.mark.parametrize(("noisiness", "weight"), [(0, 1.5), (1 / 6, 0.75), (0.5, 0)])
def test_the_supervector_only_lowers_the_speakers_that_it_does_not_rank_first(scorer, rng, noisiness, weight):
    condition = draw_condition(rng, scorer.cohort, 0)
    test, enrolled = condition.tests.select_rows(np.arange(1)), condition.enrollments.select_rows(np.arange(3))
    plain = compute_trial_features(test, enrolled).score["cosine"]
    test = test._replace(supervectors=np.array([[0.6, 0.8, 0]]))
    enrolled = enrolled._replace(supervectors=np.eye(3), noisiness=np.full(3, noisiness))
    penalized = compute_trial_features(test, enrolled).score["cosine"]
    np.testing.assert_allclose(plain - penalized, [[0.2 * weight, 0, 0.8 * weight]], atol=1e-9)
    np.testing.assert_array_equal(compute_trial_features(test, enrolled, True).score["cosine"], plain)


def test_channel_diversity_needs_different_embeddings_and_different_noise_floors(scorer, rng):
    side = draw_condition(rng, scorer.cohort, 0).enrollments.select_rows(np.arange(4))
    diverse = side._replace(vectors=np.eye(4), floors_db=rng.normal(-40, 8, (4, CHANNEL_DIMENSION)))
    assert measure_channel_diversity(diverse) == 1
    assert measure_channel_diversity(diverse._replace(floors_db=side.floors_db)) == 0
    assert measure_channel_diversity(diverse._replace(vectors=normalize_length(np.eye(4) + 1))) == 0


def test_independent_scores_equal_those_of_one_enrolled_speaker(scorer, rng):
    enrolled, tests = (draw_embeddings(rng, rng.normal(size=(5, DIMENSION)), 0) for _ in range(2))
    gallery = scorer.prepare_gallery(*enrolled)
    together = np.array(scorer.score(gallery, *tests, 0.05, 1, True))
    single = np.array(scorer.score(gallery.select_rows(np.array([2])), *tests, 0.05, 1, False))
    np.testing.assert_allclose(together[..., 2:3], single)


def test_a_calibration_without_identification_arrays_divides_the_rate_among_the_candidates(scorer, rng):
    stored = {name: array for name, array in scorer.calibration._asdict().items() if "identification" not in name}
    loaded = CalibratedScorer(scorer.cohort, Calibration.from_arrays(stored))
    enrolled, tests = (draw_embeddings(rng, rng.normal(size=(5, DIMENSION)), 0) for _ in range(2))
    gallery = scorer.prepare_gallery(*enrolled)
    np.testing.assert_allclose(
        loaded.score(gallery, *tests, 0.05, 5, False), scorer.score(gallery, *tests, 0.01, 1, False)
    )


def test_offsets_are_extrapolated_along_the_normal_deviate(scorer):
    calibration = scorer.calibration
    table = np.broadcast_to(3 * calibration.deviates + 1, calibration.offsets.shape)
    assert calibration.interpolate_offsets(table, 3, np.array([2.5]), 1e-6) == pytest.approx(
        3 * stats.norm.isf(1e-6) + 1
    )


def test_competitor_normalization_equals_the_naive_formula(rng):
    ratios = np.exp(rng.normal(0, 3, 5))
    expected = [ratio / (1 + ratios[ratios > ratio].sum() / 4) for ratio in ratios]
    np.testing.assert_allclose(normalize_by_competitors(np.log(ratios)[None])[0], np.log(expected))


def test_tied_speakers_keep_equal_scores():
    best, tied_best, third, tied_third = normalize_by_competitors(np.array([[2.0, 2.0, 1.0, 1.0]]))[0]
    assert best == tied_best == 2
    assert third == tied_third == pytest.approx(1 - np.log(1 + 2 * np.exp(2) / 3))
