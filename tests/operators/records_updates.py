"""Records of the optimizer steps. A rule maps one tensor's arrays to its new weight and its new states."""

import functools

import numpy as np
from record import Case, ints, record

SHAPE, OTHER = (2, 3), (4,)
SCALING = {"rescale_grad": 0.5, "clip_gradient": 0.7}
BETAS = {"beta1": 0.7, "beta2": 0.8, "epsilon": 0.01}
update = functools.partial(record, differentiable=False, domain=(0.5, 2))
norm = np.linalg.norm


def clip(x, limit):
    return x if limit < 0 else x.clip(-limit, limit)


def sgd(w, g, *mom, lr, wd, rescale_grad, clip_gradient, momentum=0):
    step = momentum * sum(mom) - lr * (clip(rescale_grad * g, clip_gradient) + wd * w)
    return [w + step, *(step for _ in mom)]


def nag(w, g, mom, lr, wd, momentum, rescale_grad, clip_gradient):
    g = clip(rescale_grad * g, clip_gradient)
    new = w + momentum**2 * mom - (1 + momentum) * lr * (g + wd * w)
    return [new, momentum * mom - lr * (g + wd * new)]


def signum(w, g, mom, lr, wd, momentum, wd_lh, rescale_grad, clip_gradient):
    mom = momentum * mom - (1 - momentum) * (clip(rescale_grad * g, clip_gradient) + wd * w)
    return [w - lr * (wd_lh * w - np.sign(mom)), mom]


def rmsprop(w, g, n, lr, wd, gamma1, epsilon, clip_weights, rescale_grad, clip_gradient):
    g = clip(rescale_grad * g + wd * w, clip_gradient)
    n = gamma1 * n + (1 - gamma1) * g * g
    return [clip(w - lr * g / np.sqrt(n + epsilon), clip_weights), n]


def centred_rmsprop(w, g, n, mean, delta, lr, wd, gamma1, gamma2, epsilon, clip_weights, rescale_grad, clip_gradient):
    g = clip(rescale_grad * g + wd * w, clip_gradient)
    n, mean = gamma1 * n + (1 - gamma1) * g * g, gamma1 * mean + (1 - gamma1) * g
    delta = gamma2 * delta - lr * g / np.sqrt(n - mean * mean + epsilon)
    return [clip(w + delta, clip_weights), n, mean, delta]


def ftrl(w, g, z, n, lr, wd, lamda1, beta, rescale_grad, clip_gradient):
    g = clip(rescale_grad * g, clip_gradient)
    z, n = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) * w / lr, n + g * g
    return [(clip(z, lamda1) - z) / ((beta + np.sqrt(n)) / lr + wd), z, n]


def ftml(w, g, d, v, z, lr, wd, t, beta1, beta2, epsilon, rescale_grad, clip_grad):
    g = clip(rescale_grad * g + wd * w, clip_grad)
    v = beta2 * v + (1 - beta2) * g * g
    new_d = (1 - beta1**t) / lr * (np.sqrt(v / (1 - beta2**t)) + epsilon)
    z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * w
    return [-z / new_d, new_d, v, z]


def adamw(w, g, m, v, scale, lr, wd, eta, beta1, beta2, epsilon, clip_gradient):
    g = clip(scale * g, clip_gradient)
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    return [w - eta * (lr * m / (np.sqrt(v) + epsilon) + wd * w), m, v]


def adabelief(w, g, m, v, scale, lr, wd, eta, beta1, beta2, epsilon, clip_gradient):
    g = clip(scale * g + wd * w, clip_gradient)
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * (g - m) ** 2 + epsilon
    return [w - eta * lr * m / (np.sqrt(v) + epsilon), m, v]


def lamb_direction(w, g, m, v, wd, t, beta1, beta2, epsilon, rescale_grad, clip_gradient, bias_correction=True):
    g = clip(rescale_grad * g, clip_gradient)
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
    t = t if bias_correction else np.inf
    return [m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + epsilon) + wd * w, m, v]


def lamb_descent(w, g, r1, r2, lr, lower_bound, upper_bound):
    return [w - lr * (np.clip(r1, lower_bound, upper_bound) / r2 if r2 else 1) * g]


def lamb(w, *arrays, lr, lower_bound, upper_bound, **settings):
    g, m, v = lamb_direction(w, *arrays, **settings)
    return [*lamb_descent(w, g, norm(w), norm(g), lr, lower_bound, upper_bound), m, v]


def lans(w, g, m, v, lr, lower_bound, upper_bound, rescale_grad, **settings):
    def along(beta1):
        g_, *moments = lamb_direction(w, g / norm(g), m, v, rescale_grad=1, **{**settings, "beta1": beta1})
        return *lamb_descent(w, g_, norm(w), norm(g_), lr, lower_bound, upper_bound), *moments

    (first, *moments), (second, *_) = along(settings["beta1"]), along(0)
    return [settings["beta1"] * first + (1 - settings["beta1"]) * second, *moments]


def on_master(rule, place):
    def reference(*arrays, **settings):
        results = rule(arrays[place], *arrays[1:place], *arrays[place + 1 :], **settings)
        return [*results, results[0]]

    return reference


def single(name, rule, width, *extra, states=None, **settings):
    empty = [(0,)] * width
    cases = [Case(*[SHAPE] * width, *extra, **settings), Case(*empty, *extra, **settings)]
    bad = [Case(SHAPE, *empty[1:], *extra, **settings).raising(r"\(0,\)")]
    update(name, rule, cases, bad, states=tuple(range(2, width)) if states is None else states)


LISTS = {"lrs": "lr", "learning_rates": "lr", "wds": "wd", "etas": "eta", "step_count": "t"}


def several(name, rule, width, *extra, count="num_weights", preloaded=False, **settings):
    def reference(*arrays, **attrs):
        del attrs[count]
        lists = {LISTS[key]: attrs.pop(key) for key in LISTS if key in attrs}
        lists, shared = ({"lr": arrays[-2], "wd": arrays[-1]}, ()) if preloaded else (lists, arrays[2 * width :])
        results = [
            rule(*arrays[i * width : (i + 1) * width], *shared, **attrs, **{key: x[i] for key, x in lists.items()})
            for i in range(2)
        ]
        return [result[0] for result in results] + [state for result in results for state in result[1:]]

    shapes, settings = [SHAPE] * width + [OTHER] * width, {count: 2, **settings}
    bad = [Case(*shapes[1:], *extra, **settings).raising("2 weights need")]
    states = tuple(index for index in range(2 * width) if index % width > 1)
    update(name, reference, [Case(*shapes, *extra, **settings)], bad, states=states)


RATE, RATES = {"lr": 0.3, "wd": 0.1}, {"lrs": (0.3, 0.2), "wds": (0.1, 0.05)}
single("mp_sgd_update", on_master(sgd, 2), 3, **RATE, **SCALING)
single("mp_sgd_mom_update", on_master(sgd, 3), 4, momentum=0.8, **RATE, **SCALING)
for kind, width, inertia in (("sgd", 2, {}), ("sgd_mom", 3, {"momentum": 0.8})):
    loaded = ints(0.5, 0.25), ints(0.125, 0)
    several(f"multi_mp_{kind}_update", on_master(sgd, width), width + 1, **inertia, **RATES, **SCALING)
    for form, rule, size in (("", sgd, width), ("mp_", on_master(sgd, width), width + 1)):
        several(f"preloaded_multi_{form}{kind}_update", rule, size, *loaded, preloaded=True, **inertia, **SCALING)

single("nag_mom_update", nag, 3, momentum=0.8, **RATE, **SCALING)
single("mp_nag_mom_update", on_master(nag, 3), 4, momentum=0.8, **RATE, **SCALING)
single("signsgd_update", lambda w, g, lr, wd, **_: w - lr * (wd * w + np.sign(g)), 2, **RATE, **SCALING)
single("signum_update", signum, 3, momentum=0.35, wd_lh=0.2, **RATE, **SCALING)
single("rmsprop_update", rmsprop, 3, gamma1=0.8, epsilon=0.1, clip_weights=1.2, **RATE, **SCALING)
single("rmspropalex_update", centred_rmsprop, 5, gamma1=0.8, gamma2=0.6, epsilon=4, clip_weights=2, **RATE, **SCALING)
single("ftrl_update", ftrl, 4, lamda1=0.8, beta=0.5, **RATE, **SCALING)
single("ftml_update", ftml, 5, t=3, rescale_grad=0.5, clip_grad=0.7, **RATE, **BETAS)

for rule in (adamw, adabelief):
    shared = {"clip_gradient": 0.7, **BETAS}
    for form, formula, width in (("", rule, 4), ("mp_", on_master(rule, 4), 5)):
        single(f"_{form}{rule.__name__}_update", formula, width, ints(0.5), eta=0.6, **RATE, **shared)
        several(f"_multi_{form}{rule.__name__}_update", formula, width, ints(0.5), etas=(0.6, 1), **RATES, **shared)

BOUNDS = {"lower_bound": 2.6, "upper_bound": 2.9}
single("lamb_update_phase1", lamb_direction, 4, t=3, wd=0.1, **BETAS, **SCALING)
single(
    "mp_lamb_update_phase1",
    lambda w, g, m, v, master, **settings: lamb_direction(master, g, m, v, **settings),
    5,
    states=(2, 3),
    t=3,
    wd=0.1,
    bias_correction=False,
    **BETAS,
    **SCALING,
)
single("lamb_update_phase2", lamb_descent, 2, ints(4), ints(2), lr=0.3, **BOUNDS)
update(
    "mp_lamb_update_phase2",
    on_master(lamb_descent, 4),
    [Case(SHAPE, SHAPE, ints(1), ints(r2), SHAPE, lr=0.3, **BOUNDS) for r2 in (2, 0)],
    [Case(SHAPE, SHAPE, ints(1, 2), ints(1), SHAPE, lr=0.3).raising("one number")],
    states=(4,),
)
for rule in (lamb, lans):
    lists = {"learning_rates": (0.3, 0.2), "wds": (0.1, 0.05), "step_count": (2, 5)}
    for form, formula, width in (("", rule, 4), ("mp_", on_master(rule, 4), 5)):
        name = f"_multi_{form}{rule.__name__}_update"
        several(
            name, formula, width, count="num_tensors", rescale_grad=0.5, clip_gradient=0.5, **lists, **BOUNDS, **BETAS
        )


def group_adagrad(w, g, history, lr, epsilon, rescale_grad, clip_gradient):
    g = clip(rescale_grad * g, clip_gradient)
    history = history + (g * g).mean(1).reshape(history.shape)
    return [w - lr * g / np.sqrt(history.reshape(-1, 1) + epsilon), history]


update(
    "_contrib_group_adagrad_update",
    group_adagrad,
    [Case(SHAPE, SHAPE, history, lr=0.3, epsilon=0.1, **SCALING) for history in ((2, 1), (2,))],
    [Case(SHAPE, SHAPE, (3,), lr=0.3).raising("history")],
    states=(2,),
)
record(
    "multi_sum_sq",
    lambda *arrays, num_arrays, scale=1: np.array([norm(scale * array) ** 2 for array in arrays]),
    [Case(SHAPE, OTHER, num_arrays=2), Case(SHAPE, (0,), num_arrays=2, scale=0.5)],
    [Case(SHAPE, num_arrays=2).raising("num_arrays is 2")],
    dtype=lambda _: np.dtype(np.float32),
    differentiable=False,
)
update(
    "multi_lars",
    lambda lrs, w, g, wds, eta, eps, rescale_grad: (
        lrs * np.where(w * g > 0, eta * w**0.5 / (rescale_grad * g**0.5 + wds * w**0.5 + eps), 1)
    ),
    [Case((3,), ints(2, 0, 3), ints(5, 1, 0), (3,), eta=0.3, eps=0.1, rescale_grad=0.5)],
    [Case((3,), (3,), (2,), (3,), eta=1, eps=0).raising(r"\(2,\)")],
)
