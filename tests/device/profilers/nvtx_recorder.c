// A profiler as NVTX sees one. It appends "push NAME" and "pop" to the file `ranges`.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int record(const char* action, const char* name) {
  FILE* file = fopen("ranges", "a");
  fprintf(file, "%s%s\n", action, name);
  return fclose(file);
}

static int push(const char* name) { return record("push ", name); }
static int pop(void) { return record("pop", ""); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t table_of) {
  const NvtxExportTableCallbacks* callbacks = table_of(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable functions = NULL;
  unsigned count = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count)) return 0;
  *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
  *functions[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
