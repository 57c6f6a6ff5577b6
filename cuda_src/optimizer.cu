// Optimizer steps for a table of tensors, one for each blockIdx.y. An output may be the memory of its input.
#pragma once
#include "common.cuh"

template <typename T, int States> struct Tensor {
    const T *weight, *grad, *states[States];
    T *new_weight, *new_states[States];
    i64 size;
};

template <typename T> DEVICE T clipped(T x, T limit) { return limit < 0 ? x : x < -limit ? -limit : x > limit ? limit : x; }

// Without momentum, the state's pointers are null.
template <typename T> DEVICE void sgd(const double* rates, const double* decays, const double* settings, const Tensor<T, 1>* tensors) {
    const Tensor<T, 1> tensor = tensors[blockIdx.y];
    const T rate = rates[blockIdx.y], decay = decays[blockIdx.y], rescale = settings[0], limit = settings[1], inertia = settings[2];
    EACH(i, tensor.size) {
        const T weight = tensor.weight[i];
        T step = -rate * (clipped(rescale * tensor.grad[i], limit) + decay * weight);
        if (tensor.states[0]) tensor.new_states[0][i] = step = inertia * tensor.states[0][i] + step;
        tensor.new_weight[i] = weight + step;
    }
}

template <typename T, bool ClipDecay>
DEVICE void adam(const double* rates, const double* decays, const double* settings, const Tensor<T, 2>* tensors) {
    const Tensor<T, 2> tensor = tensors[blockIdx.y];
    const T rate = rates[blockIdx.y], decay = decays[blockIdx.y], rescale = settings[0], limit = settings[1];
    const T beta1 = settings[2], beta2 = settings[3], epsilon = settings[4];
    EACH(i, tensor.size) {
        const T weight = tensor.weight[i], scaled = rescale * tensor.grad[i];
        const T grad = ClipDecay ? clipped(scaled + decay * weight, limit) : clipped(scaled, limit) + decay * weight;
        const T mean = beta1 * tensor.states[0][i] + (1 - beta1) * grad;
        const T variance = beta2 * tensor.states[1][i] + (1 - beta2) * (grad * grad);
        tensor.new_states[0][i] = mean, tensor.new_states[1][i] = variance;
        tensor.new_weight[i] = weight - rate * mean / (square_root(variance) + epsilon);
    }
}
