/* The C interface for putting a kernel under sdpa-bench's timer and reference: a shared library that
 * defines sdpa_plugin(). It needs this header and DLPack's, and links to nothing of ours.
 *
 * How it grows: members are only ever added at the end of a struct, whose `size` says how much of it is
 * there, and each new option, dtype or device gets a feature bit, so an older plugin never meets it.
 * SDPA_PLUGIN_VERSION changes only if that promise has to be broken. */
#ifndef SDPA_PLUGIN_H
#define SDPA_PLUGIN_H

#include <dlpack/dlpack.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SDPA_PLUGIN_VERSION 1

typedef int32_t SdpaStatus;
enum {
  SDPA_OK = 0,
  SDPA_UNSUPPORTED = 1,   /* A refusal, which is no failure. From `open`: not available on this machine. */
  SDPA_OUT_OF_MEMORY = 2, /* The row is `out_of_memory`. */
  SDPA_ERROR = 3,         /* The row is `error`. From `open`, the run ends with exit code 2. */
  SDPA_DEVICE_FAULT = 4   /* The device is poisoned: the row is `crashed`, and the process is replaced. */
};

/* What a plugin handles. A case that needs anything else is refused for it, with the reason. */
enum {
  SDPA_CPU = 1 << 0,
  SDPA_CUDA = 1 << 1,
  SDPA_FLOAT32 = 1 << 2,
  SDPA_FLOAT16 = 1 << 3,
  SDPA_BFLOAT16 = 1 << 4,
  SDPA_FLOAT64 = 1 << 5,
  SDPA_LAYOUT_BHSD = 1 << 6,
  SDPA_LAYOUT_BSHD = 1 << 7,
  SDPA_GROUPED_HEADS = 1 << 8,   /* Query head h reads KV head h / (heads / kv_heads). */
  SDPA_CAUSAL_TOP_LEFT = 1 << 9, /* With equal lengths either corner serves for the other. */
  SDPA_CAUSAL_BOTTOM_RIGHT = 1 << 10,
  SDPA_MASK = 1 << 11,
  SDPA_WINDOW = 1 << 12,
  SDPA_SOFTCAP = 1 << 13,
  SDPA_ALIBI = 1 << 14,
  SDPA_SINKS = 1 << 15,
  SDPA_DROPOUT = 1 << 16, /* With a mask of its own drawing: it is judged, and has no deviation. */
  SDPA_RAGGED = 1 << 17,
  SDPA_PAGED = 1 << 18,
  SDPA_BACKWARD = 1 << 19
};
/* Bits 20 to 31 are never features. A plugin that sets one, as with ~0, is taken to handle only those above.
 */

/* q, k and v in FP8, each with a scale; out is bfloat16. */
#define SDPA_FLOAT8_E4M3 (UINT64_C(1) << 32)
/* k and v in another type than q. FP8 and int8 come with k_scale and v_scale. ggml's blocks come as uint8,
 * so that their last extent and their strides count bytes: 34 for each 32 values of q8_0, and 18 of q4_0. */
#define SDPA_KV_FLOAT16 (UINT64_C(1) << 33)
#define SDPA_KV_BFLOAT16 (UINT64_C(1) << 34)
#define SDPA_KV_FLOAT8_E4M3 (UINT64_C(1) << 35)
#define SDPA_KV_FLOAT8_E5M2 (UINT64_C(1) << 36)
#define SDPA_KV_INT8 (UINT64_C(1) << 37)
#define SDPA_KV_Q8_0 (UINT64_C(1) << 38)
#define SDPA_KV_Q4_0 (UINT64_C(1) << 39)
/* v has k's data and strides, and only the first value_dim columns. dk and dv stay apart. */
#define SDPA_SHARED_KV (UINT64_C(1) << 40)
#define SDPA_DOCUMENTS (UINT64_C(1) << 41)
#define SDPA_PREFIX_LEN (UINT64_C(1) << 42)
#define SDPA_CHUNK_SIZE (UINT64_C(1) << 43)
#define SDPA_BLOCK_SPARSITY (UINT64_C(1) << 44)
#define SDPA_RETURN_LSE (UINT64_C(1) << 45)
/* Views of q, k, v, grad_out and the mask. Such a tensor starts byte_offset bytes after `data`, which is the
 * start of its storage, and has strides of its own. The outputs stay packed. */
#define SDPA_VIEW_FUSED (UINT64_C(1) << 46)   /* q, k and v are slices of one buffer. */
#define SDPA_VIEW_OFFSET (UINT64_C(1) << 47)  /* They are aligned only to an element. */
#define SDPA_VIEW_STRIDED (UINT64_C(1) << 48) /* The last stride is not 1. */
#define SDPA_VIEW_MIXED (UINT64_C(1) << 49)   /* Each has its own order of dimensions. */
#define SDPA_VIEW_FAR (UINT64_C(1) << 50)     /* Offsets pass 2^31 elements. */
/* The backward pass also writes dmask and dsinks. */
#define SDPA_BIAS_GRAD (UINT64_C(1) << 51)
/* FP4 caches, as uint8 like ggml's other blocks. A block starts with its scale's byte. mxfp4 has 17 bytes for
 * 32 values, as in ggml. nvfp4 has 9 for 16: an e4m3 scale, then the codes in order, the low half of a byte
 * first. It also comes with k_scale and v_scale. */
#define SDPA_KV_MXFP4 (UINT64_C(1) << 52)
#define SDPA_KV_NVFP4 (UINT64_C(1) << 53)
/* v has another type than k. The problem's bit for a cache type is then k's, and `v_dtype` has v's. */
#define SDPA_V_DTYPE (UINT64_C(1) << 54)
/* k and v are stored turned, and q and out are plain: turn q, attend, and turn the result back. */
#define SDPA_KV_ROTATION (UINT64_C(1) << 55)
#define SDPA_TOP_K (UINT64_C(1) << 56)          /* A query sees only the keys that key_indices names. */
#define SDPA_TOP_K_BLOCK (UINT64_C(1) << 57)    /* top_k_block is more than 1. */
#define SDPA_TOP_K_PER_HEAD (UINT64_C(1) << 58) /* Each KV head has its own indices. */

enum { SDPA_PASS_FORWARD = 0, SDPA_PASS_BACKWARD = 1, SDPA_PASS_FORWARD_BACKWARD = 2 };

/* The same one is passed to every call, always from the same thread. */
typedef struct SdpaContext SdpaContext;
struct SdpaContext {
  uint32_t size;
  int32_t threads; /* Use no more on the CPU. OMP_NUM_THREADS is set to it before the library is loaded. */
  DLDevice device;
  int32_t compute_capability; /* Major * 10 + minor on CUDA; 0 on the CPU. */
  void* stream;               /* The cudaStream_t on which all work belongs; NULL on the CPU. */
  /* Copies a message, from any thread: a reason if the current call fails or refuses, else a warning. */
  void (*report)(const SdpaContext* context, const char* message);
  /* Runs task(data, index, thread) for each index below `count`, on the pool that our own kernels use. */
  void (*parallel_for)(const SdpaContext* context, int64_t count,
                       void (*task)(void* data, int64_t index, int32_t thread), void* data);
  void* harness; /* Not for the plugin. */
};

/* Shapes and options, never data. Query i is centred on key c = i under SDPA_CAUSAL_TOP_LEFT, and
 * otherwise on c = i + kv_len - seq_len. A row with no visible key gives zeros. */
typedef struct SdpaProblem {
  uint32_t size;
  int32_t pass;
  uint64_t features; /* Those that this problem needs: one device, one dtype, one layout, and its options. */
  int64_t batch, heads, kv_heads;
  int64_t seq_len, kv_len; /* In a ragged batch, the longest. */
  int64_t head_dim, value_dim;
  DLDataType dtype;
  int32_t scale_is_default;
  double scale;                      /* Always set; may be zero or negative. */
  int64_t window_left, window_right; /* Keys c - left to c + right, inclusive; -1 for no bound. */
  double softcap;                    /* 0 for none. */
  double dropout;
  uint64_t dropout_seed;
  const int64_t *seq_lens, *kv_lens; /* `batch` of each, on the host; NULL unless ragged. */
  int64_t page_size;                 /* 0 unless paged. */
  int64_t prefix_len;                /* Keys that the causal mask hides from no query. */
  int64_t chunk_size;     /* Unless 0, key j is seen only if c >= 0 and c / chunk_size == j / chunk_size. */
  int64_t document_count; /* Unless 0, a query sees only its own document. */
  const int64_t* document_lens; /* That many, on the host. */
  int64_t block_size;           /* Queries, and keys, along the side of a block of block_mask; 0 for none. */
  double block_keep;            /* About what share of the blocks is kept. */
  uint64_t v_dtype;             /* The feature bit of v's type; 0 if that is q's. */
  /* To turn a row is to multiply each run of n columns by Sylvester's Hadamard matrix over sqrt(n), which is
   * its own inverse. These are n for q and k, and for v and out; 0 without SDPA_KV_ROTATION. */
  int64_t k_rotation, v_rotation;
  int64_t top_k;       /* The indices of each query; 0 for none. */
  int64_t top_k_block; /* Index i names so many keys, from key i * top_k_block. */
} SdpaProblem;

/* NULL for a tensor that the problem does not have. Strides are in elements and always given, and data is
 * 256-byte aligned. Without a view, the last stride is 1 and byte_offset is 0. The shape is (batch, heads,
 * length, dim) in either layout. */
typedef struct SdpaTensors {
  uint32_t size;
  const DLTensor* q;     /* Ragged: (1, heads, all queries, dim). So are out, grad_out and dq. */
  const DLTensor *k, *v; /* Ragged: (1, kv_heads, all keys, dim). Paged: (pages, kv_heads, page, dim). */
  const DLTensor* mask;  /* Bool (true attends) or additive; broadcast along extents of 1. */
  const DLTensor* alibi_slopes;           /* float32 (heads): adds -slope * |c - j|. */
  const DLTensor* sinks;                  /* float32 (heads): a logit that joins the denominator only. */
  const DLTensor *q_offsets, *kv_offsets; /* int32 (batch + 1): running totals of the ragged lengths. */
  const DLTensor* block_table;            /* int32 (batch, pages of the longest sequence). */
  const DLTensor* grad_out;
  const DLTensor *out, *dq, *dk, *dv; /* To write, as are lse, dmask and dsinks. */
  void* workspace;                    /* Of `workspace_bytes`, on the device; kept from call to call. */
  const DLTensor *q_scale, *k_scale, *v_scale; /* float32, of no dimensions: multiplies each element. */
  const DLTensor* document_offsets; /* int32 (document_count + 1): running totals of their lengths. */
  const DLTensor* block_mask;       /* Bool (1, heads, blocks of queries, blocks of keys); true attends. */
  /* float32 (batch, heads, seq_len), or ragged (1, heads, all queries): the natural logarithm of each row's
   * denominator, its sink included; minus infinity if that is empty. */
  const DLTensor* lse;
  /* Shaped as an additive mask and the sinks: summed wherever those are broadcast, and zero for a hidden key.
   */
  const DLTensor *dmask, *dsinks;
  /* int32 (batch, 1 or kv_heads, seq_len, top_k), or ragged as q is. They count from the sequence's own first
   * key, are in no order, and never repeat; -1 is padding. The other masks still hide a key that is named. */
  const DLTensor* key_indices;
} SdpaTensors;

/* What every function that works on a case is given. All that it points to stays put until `release`. */
typedef struct SdpaCall {
  uint32_t size;
  const SdpaContext* context;
  const SdpaProblem* problem;
  const SdpaTensors* tensors; /* Up to and including `prepare`, each has its shape and strides but no data. */
  void* plan;                 /* The plugin's own, set by `prepare`. */
} SdpaCall;

/* Every function but `run` may be NULL. */
typedef struct SdpaPlugin {
  uint32_t version; /* SDPA_PLUGIN_VERSION */
  uint32_t size;    /* sizeof(SdpaPlugin) */
  /* These three are read after `open`, which may set them. */
  const char* name;
  const char* description; /* Whose kernel it is, and its version. */
  uint64_t features;

  /* Timed: the problem's pass. On the CPU it is done on return; on CUDA it is queued on the stream. */
  SdpaStatus (*run)(const SdpaCall* call);

  /* Once in each process. */
  SdpaStatus (*open)(const SdpaContext* context);
  /* For limits finer than `features`: report every reason, and return SDPA_UNSUPPORTED. */
  SdpaStatus (*supports)(const SdpaCall* call);
  /* Scratch memory that the harness is to allocate. */
  int64_t (*workspace_bytes)(const SdpaCall* call);
  /* About how much the plugin will allocate itself, so that a case too large is never started. */
  int64_t (*expected_bytes)(const SdpaCall* call);
  /* Untimed, once for each case. */
  SdpaStatus (*prepare)(SdpaCall* call);
  /* Untimed, for SDPA_PASS_BACKWARD: the forward pass, which writes `out`, whenever the inputs are new. */
  SdpaStatus (*prepare_backward)(const SdpaCall* call);
  /* Untimed, for a library that returns tensors of its own: copies the last run's into the outputs. */
  SdpaStatus (*collect)(const SdpaCall* call);
  /* How much the plugin did allocate besides the outputs, or -1 if that is not known. */
  int64_t (*allocated_bytes)(const SdpaCall* call);
  /* Once for each `prepare` that succeeded. */
  void (*release)(const SdpaCall* call);
} SdpaPlugin;

/* The one symbol that a plugin exports. */
__attribute__((visibility("default"))) const SdpaPlugin* sdpa_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
