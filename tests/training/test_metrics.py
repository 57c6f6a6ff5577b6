import json

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd

LABELS = np.array([0, 1, 1, 0, 1, 1])
CHANCES = np.array([0.2, 0.9, 0.4, 0.7, 0.6, 0.8])
SCORES = np.stack([1 - CHANCES, CHANCES], 1)
LIKELIHOODS = SCORES[np.arange(6), LABELS]
MATTHEWS = np.corrcoef(LABELS, CHANCES > 0.5)[0, 1]
POINTS = np.arange(12.0).reshape(6, 2) + 1
COSINES = (POINTS * SCORES).sum(1) / np.linalg.norm(POINTS, axis=1) / np.linalg.norm(SCORES, axis=1)


@pytest.mark.parametrize(
    ("module", "name", "options", "labels", "preds", "expected"),
    [
        (mx.metric, "f1", {"average": "micro"}, LABELS, SCORES, 0.75),
        (mx.metric, "f1", {}, LABELS, SCORES, (1 + 2 / 3) / 2),
        (mx.metric, "mcc", {"average": "micro"}, LABELS, SCORES, MATTHEWS),
        (mx.metric, "pcc", {}, LABELS, SCORES, MATTHEWS),
        (mx.metric, "pearsonr", {"average": "micro"}, LABELS, CHANCES, np.corrcoef(LABELS, CHANCES)[0, 1]),
        (mx.metric, "nll_loss", {}, LABELS, SCORES, -np.log(LIKELIHOODS).mean()),
        (mx.metric, "perplexity", {"ignore_label": 0}, LABELS, SCORES, np.exp(-np.log(CHANCES[LABELS == 1]).mean())),
        (gluon.metric, "perplexity", {"from_logits": True}, LABELS, np.log(SCORES), LIKELIHOODS.prod() ** (-1 / 6)),
        (gluon.metric, "f1", {"threshold": 0.75}, LABELS, CHANCES, 2 / 3),
        (gluon.metric, "fbeta", {"beta": 2, "threshold": 0.75}, LABELS, SCORES, 5 * 2 / (4 * 4 + 2)),
        (gluon.metric, "f1", {"class_type": "multiclass", "average": None}, LABELS, SCORES, [0.5, 0.75]),
        (gluon.metric, "f1", {"class_type": "multilabel", "average": "macro"}, np.eye(2)[LABELS], SCORES, 0.625),
        (gluon.metric, "mcc", {}, LABELS, CHANCES, MATTHEWS),
        (gluon.metric, "binaryaccuracy", {}, LABELS, CHANCES, 4 / 6),
        (gluon.metric, "meanpairwisedistance", {"p": 1}, -POINTS, SCORES, 14),
        (gluon.metric, "meancosinesimilarity", {}, POINTS, SCORES, COSINES.mean()),
    ],
)
def test_scores_over_two_batches(module, name, options, labels, preds, expected):
    metric = module.create(json.dumps(module.create(name, **options).get_config()))
    assert np.isnan(metric.get()[1])
    for rows in (slice(2), slice(2, None)):
        metric.update([nd.array(labels[rows])], [nd.array(preds[rows])])
    assert metric.get()[1] == pytest.approx(expected, rel=1e-5)
    metric.reset_local()
    assert np.isnan(metric.get()[1])
    assert metric.get_global()[1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("module", [mx.metric, gluon.metric])
@pytest.mark.parametrize("name", ["f1", "mcc"])
def test_binary_scores_refuse_a_third_class(module, name):
    with pytest.raises(ValueError, match="classes 0 and 1"):
        module.create(name).update(nd.array([0, 2]), nd.array(SCORES[:2]))


def test_metrics_keep_a_local_and_a_global_score():
    metric = mx.metric.create(["acc", lambda label, pred: pred.max()])
    metric.update(nd.array([0, 1]), nd.array([[1, 0], [1, 0]]))
    metric.reset_local()
    metric.update_dict({"label": nd.array([1, 1])}, {"out": nd.array([[0, 3], [0, 3]])})
    assert metric.get() == (["accuracy", "custom(<lambda>)"], [1, 3])
    assert metric.get_global()[1] == [0.75, 2]


@pytest.mark.parametrize("module", [mx.metric, gluon.metric])
def test_metrics_are_rebuilt_from_their_configuration(module):
    metric = module.create([module.TopKAccuracy(2), "rmse", "ce"])
    rebuilt = module.create(metric.get_config())
    assert rebuilt.get_config() == metric.get_config()
    assert [type(part) for part in rebuilt.metrics] == [module.TopKAccuracy, module.RMSE, module.CrossEntropy]


@pytest.mark.parametrize("name", ["acc", "top_k_acc", "ce", "mse"])
def test_metrics_refuse_labels_that_do_not_fit(name):
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(5,\)"):
        mx.metric.create(name).update(nd.zeros(5), nd.ones((2, 3)))
