// Enough of cuDNN's backend interface for its real front end to plan and run a convolution or one of its gradients.
#include <algorithm>
#include <map>
#include <vector>

#include "library.h"

enum { not_initialized = 1001, bad_parameter = 2000, not_supported = 3000, execution_failed = 5000 };
enum { forward = 10, weight_gradient = 11, data_gradient = 12, heuristics = 4 };  // kinds of descriptor
enum Attribute {
    convolution_mode = 101,
    dilations,
    filter_strides,
    post_paddings,
    pre_paddings,
    heuristics_graph = 201,
    heuristics_results,
    config_engine = 300,
    config_workspace = 303,
    config_shared_memory,
    plan_config = 401,
    plan_workspace,
    graph_operations = 801,
    graph_engine_count,
    tensor_alignment = 900,
    tensor_type,
    tensor_sizes,
    tensor_strides,
    tensor_id = 906,
    pack_ids = 1000,
    pack_pointers,
    pack_workspace = 1003,
    engine_graph = 1300,
    engine_number,
    engine_notes = 1303,
};

// In the order of the heuristics: one that is not deterministic, one on tensor cores, and two plain ones.
const std::vector<int64_t> notes_of_engine[] = {{4}, {0}, {}, {}};
constexpr int64_t engine_count = 4, workspace_bytes = 1000;

// Every value is kept in 8 bytes, and a descriptor as a pointer to a copy.
struct Descriptor {
    int kind;
    std::map<int, std::vector<int64_t>> values;

    int64_t number(int attribute) { return values[attribute].at(0); }
    Descriptor& part(int attribute) { return *reinterpret_cast<Descriptor*>(number(attribute)); }
};

static size_t size_of(int type) {
    enum { handle, boolean = 2, int64, float64 = 5, pointer, descriptor = 15, character = 24 };
    if (type == boolean || type == character) return 1;
    return type == handle || type == int64 || type == float64 || type == pointer || type == descriptor ? 8 : 4;
}

struct Convolution {
    Descriptor *how, *x, *w, *y;

    explicit Convolution(Descriptor& operation) {
        if (operation.kind == forward)
            how = &operation.part(702), w = &operation.part(703), x = &operation.part(704), y = &operation.part(705);
        else if (operation.kind == data_gradient)
            how = &operation.part(708), w = &operation.part(709), x = &operation.part(710), y = &operation.part(711);
        else how = &operation.part(714), w = &operation.part(715), x = &operation.part(716), y = &operation.part(717);
    }

    bool is_consistent() const {
        auto &in = x->values[tensor_sizes], &taps = w->values[tensor_sizes], &out = y->values[tensor_sizes];
        if (in.size() < 4 || in.size() > 5 || taps.size() != in.size() || out.size() != in.size()) return false;
        for (size_t axis = 0; axis + 2 < in.size(); ++axis) {
            int64_t before = how->values[pre_paddings].at(axis), after = how->values[post_paddings].at(axis);
            int64_t room = in[axis + 2] + before + after - (taps[axis + 2] - 1) * how->values[dilations].at(axis) - 1;
            if (before < 0 || after < 0 || room < 0 || out[axis + 2] != room / how->values[filter_strides].at(axis) + 1)
                return false;
        }
        return in[0] == out[0] && taps[0] == out[1] && in[1] % taps[1] == 0 && taps[0] % (in[1] / taps[1]) == 0 &&
               how->number(convolution_mode) == 1;
    }

    // Calls `visit` with the offsets in x, w and y of each term of the convolution.
    void each_term(const std::function<void(const int64_t*)>& visit) const {
        auto &in = x->values[tensor_sizes], &taps = w->values[tensor_sizes], &out = y->values[tensor_sizes];
        auto &xs = x->values[tensor_strides], &ws = w->values[tensor_strides], &ys = y->values[tensor_strides];
        auto &stride = how->values[filter_strides], &dilation = how->values[dilations],
             &pad = how->values[pre_paddings];
        int64_t group_filters = taps[0] / (in[1] / taps[1]);
        std::function<void(size_t, int64_t, int64_t, int64_t)> descend = [&](size_t axis, int64_t i, int64_t j,
                                                                             int64_t k) {
            if (axis < in.size()) {
                for (int64_t window = 0; window < out[axis]; ++window)
                    for (int64_t tap = 0; tap < taps[axis]; ++tap) {
                        int64_t at = window * stride[axis - 2] + tap * dilation[axis - 2] - pad[axis - 2];
                        if (at >= 0 && at < in[axis])
                            descend(axis + 1, i + at * xs[axis], j + tap * ws[axis], k + window * ys[axis]);
                    }
                return;
            }
            for (int64_t filter = 0; filter < taps[0]; ++filter)
                for (int64_t channel = 0; channel < taps[1]; ++channel) {
                    int64_t offsets[] = {i + (filter / group_filters * taps[1] + channel) * xs[1],
                                         j + filter * ws[0] + channel * ws[1], k + filter * ys[1]};
                    visit(offsets);
                }
        };
        for (int64_t image = 0; image < in[0]; ++image) descend(2, image * xs[0], 0, image * ys[0]);
    }
};

static int64_t span_of(Descriptor& tensor) {
    int64_t span = 1;
    for (size_t axis = 0; axis < tensor.values[tensor_sizes].size(); ++axis)
        span += (tensor.values[tensor_sizes][axis] - 1) * tensor.values[tensor_strides][axis];
    return span;
}

extern "C" {

size_t cudnnGetVersion() { return 91800; }
const char* cudnnGetErrorString(int) { return "refused by the stand-in"; }
void cudnnGetLastErrorString(char* text, size_t) { *text = 0; }
int cudnnCreate(Handle** handle) { return Handle::create(handle, not_initialized); }
int cudnnSetStream(Handle* handle, CUstream stream) { return handle->stream = stream, 0; }
int cudnnGetStream(Handle* handle, CUstream* stream) { return *stream = handle->stream, 0; }
int cudnnBackendCreateDescriptor(int kind, Descriptor** made) { return *made = new Descriptor{kind}, 0; }
int cudnnBackendDestroyDescriptor(Descriptor* descriptor) { return delete descriptor, 0; }

int cudnnBackendSetAttribute(Descriptor* descriptor, int attribute, int type, int64_t count, const char* given) {
    std::vector<int64_t> values(count);
    for (int64_t i = 0; i < count; ++i) {
        memcpy(&values[i], given + i * size_of(type), size_of(type));
        if (type == 15) values[i] = int64_t(new Descriptor(*reinterpret_cast<Descriptor*>(values[i])));
    }
    descriptor->values[attribute] = values;
    return 0;
}

int cudnnBackendFinalize(Descriptor* descriptor) {
    if (descriptor->kind >= forward && descriptor->kind <= data_gradient && !Convolution(*descriptor).is_consistent())
        return bad_parameter;
    descriptor->values[config_workspace] = descriptor->values[plan_workspace] = {workspace_bytes};
    descriptor->values[graph_engine_count] = {engine_count};
    if (descriptor->kind != heuristics) return 0;
    for (int64_t number = 0; number < engine_count; ++number) {
        auto engine = new Descriptor{2,
                                     {{engine_graph, descriptor->values[heuristics_graph]},
                                      {engine_number, {number}},
                                      {engine_notes, notes_of_engine[number]}}};
        auto config = new Descriptor{
            3,
            {{config_engine, {int64_t(engine)}}, {config_workspace, {workspace_bytes}}, {config_shared_memory, {0}}}};
        descriptor->values[heuristics_results].push_back(int64_t(config));
    }
    return 0;
}

int cudnnBackendGetAttribute(Descriptor* descriptor, int attribute, int type, int64_t room, int64_t* count,
                             char* found) {
    const auto& values = descriptor->values[attribute];
    int64_t given = found && room ? std::min<int64_t>(room, values.size()) : 0;
    for (int64_t i = 0; i < given; ++i) {
        if (type == 15) *reinterpret_cast<Descriptor**>(found)[i] = *reinterpret_cast<Descriptor*>(values[i]);
        else memcpy(found + i * size_of(type), &values[i], size_of(type));
    }
    if (count) *count = found && room ? given : values.size();
    return 0;
}

int cudnnBackendExecute(Handle* handle, Descriptor* plan, Descriptor* pack) {
    Descriptor& engine = plan->part(plan_config).part(config_engine);
    Descriptor& operation = engine.part(engine_graph).part(graph_operations);
    ++stand_in_calls;
    stand_in_last_mode = engine.number(engine_number);
    if (!handle->is_current() || stand_in_is_failing) return execution_failed;

    Convolution convolution(operation);
    Descriptor* tensors[] = {convolution.x, convolution.w, convolution.y};
    std::vector<Array> arrays;
    for (Descriptor* tensor : tensors) {
        auto& ids = pack->values[pack_ids];
        size_t place = std::find(ids.begin(), ids.end(), tensor->number(tensor_id)) - ids.begin();
        if (place == ids.size()) return bad_parameter;
        Array array{reinterpret_cast<void*>(pack->values[pack_pointers][place]), int(tensor->number(tensor_type))};
        if (size_t(array.start) % tensor->number(tensor_alignment) ||
            !handle->holds(array.start, span_of(*tensor) * array.element_size()))
            return bad_parameter;
        arrays.push_back(array);
    }
    void* workspace = reinterpret_cast<void*>(pack->number(pack_workspace));
    if (!handle->holds(workspace, workspace_bytes)) return bad_parameter;

    int result = operation.kind == forward         ? 2
                 : operation.kind == data_gradient ? 0
                                                   : 1,
        one = (result + 1) % 3, other = (result + 2) % 3;
    bool is_queued = handle->submit([=, span = span_of(*tensors[result])] {
        memset(workspace, 0xFF, workspace_bytes);
        std::vector<double> sums(span);
        convolution.each_term(
            [&](const int64_t* at) { sums[at[result]] += arrays[one].read(at[one]) * arrays[other].read(at[other]); });
        for (int64_t index = 0; index < span; ++index) arrays[result].write(index, sums[index]);
    });
    return is_queued ? 0 : execution_failed;
}
}
