// The few functions of NCCL that gluonic calls. A test supplies the reduction itself, which runs in the stream's turn.
#include "library.h"

enum { invalid_argument = 4, invalid_usage = 5 };

struct UniqueId {
    char bytes[128];
};

static const UniqueId only_id = {"the stand-in's"};

extern "C" {

void (*stand_in_reduce)(void* data, size_t count, int type, int operation);

int ncclGetVersion(int* version) { return *version = 22800, 0; }
int ncclGetUniqueId(UniqueId* id) { return *id = only_id, 0; }
int ncclGroupStart() { return 0; }
int ncclGroupEnd() { return 0; }
const char* ncclGetErrorString(int) { return "refused by the stand-in"; }
const char* ncclGetLastError(void*) { return ""; }

int ncclCommInitRank(Handle** handle, int ranks, UniqueId id, int rank) {
    if (rank >= ranks || memcmp(&id, &only_id, sizeof id)) return invalid_argument;
    return Handle::create(handle, invalid_usage);
}

int ncclAllReduce(void* source, void* target, size_t count, int type, int operation, Handle* handle, CUstream stream) {
    ++stand_in_calls;
    if (source != target || !handle->holds(target, count)) return invalid_argument;
    handle->stream = stream;
    return handle->submit([=] { stand_in_reduce(target, count, type, operation); }) ? 0 : invalid_usage;
}
}
