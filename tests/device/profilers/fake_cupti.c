// A stand-in libcupti, which hands over the same few records at every flush. FAKE_CUPTI plants a failure.
// It places each field by its offset in NVIDIA's headers, and shares no declaration with the program.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { COPY = 1, FILL = 2, RUNTIME_CALL = 5, KERNEL = 10 };
enum { START_AT = 16, END_AT = 24, NAME_AT = 104, RECORD_BYTES = 216 };
enum { NO_MORE = 12, NOT_INITIALIZED = 15, INVALID_KIND = 21, OTHER_SUBSCRIBER = 39 };

static const struct Work {
  uint32_t kind;
  uint64_t start, end;
  const char* name;
} script[] = {{KERNEL, 3000, 8000, "_Z6attendPKf"}, {FILL, 1000, 2000, NULL},    {KERNEL, 7000, 9000, "f"},
              {RUNTIME_CALL, 500, 90000, NULL},     {KERNEL, 20000, 21000, "f"}, {COPY, 30000, 32000, NULL}};

static void (*request)(uint8_t**, size_t*, size_t*);
static void (*give_back)(void*, uint32_t, uint8_t*, size_t, size_t);
static unsigned enabled = 1U << RUNTIME_CALL;  // As by another user in the process.

static int planted(const char* failure) {
  const char* wanted = getenv("FAKE_CUPTI");
  return wanted != NULL && strcmp(wanted, failure) == 0;
}

int cuptiGetResultString(int result, const char** text) {
  *text =
      result == OTHER_SUBSCRIBER ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" : "CUPTI_ERROR_UNKNOWN";
  return 0;
}

int cuptiActivityRegisterCallbacks(__typeof__(request) on_request, __typeof__(give_back) on_return) {
  request = on_request;
  give_back = on_return;
  return 0;
}

int cuptiActivityEnable(unsigned kind) {
  if (planted("refuses")) return OTHER_SUBSCRIBER;
  enabled |= 1U << kind;
  return 0;
}

int cuptiActivityDisable(unsigned kind) {
  enabled &= ~(1U << kind);
  return 0;
}

/// One record to a buffer, so that a call takes several.
int cuptiActivityFlushAll(uint32_t flags) {
  (void)flags;
  if (request == NULL) return NOT_INITIALIZED;
  for (struct Work const* work = script; work < script + sizeof script / sizeof *script; ++work) {
    if ((enabled >> work->kind & 1) == 0 || planted("silent")) continue;
    uint8_t* buffer = NULL;
    size_t size = 0, most = 0;
    request(&buffer, &size, &most);
    if (size < RECORD_BYTES || (uintptr_t)buffer % 8 != 0) abort();
    memset(buffer, 0xee, RECORD_BYTES);
    memcpy(buffer, &work->kind, 4);
    memcpy(buffer + START_AT, &work->start, 8);
    memcpy(buffer + END_AT, &work->end, 8);
    if (work->kind == KERNEL) memcpy(buffer + NAME_AT, (const void*)&work->name, 8);
    if (work == script && planted("untimed")) memset(buffer + START_AT, 0, 16);
    give_back(NULL, 0, buffer, size, RECORD_BYTES);
  }
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, uint8_t** record) {
  if (planted("garbles")) return INVALID_KIND;
  *record = *record == NULL ? buffer : *record + RECORD_BYTES;
  return *record < buffer + used ? 0 : NO_MORE;
}

int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* count) {
  (void)context, (void)stream;
  *count = planted("drops");
  return 0;
}
