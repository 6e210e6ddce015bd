// matgpu: MATLAB MAT-files, straight into page-locked memory and pitched GPU arrays.
// cbindgen writes this header from crates/matgpu-c. It is C99 and C++, and needs no CUDA header.
//
// Errors    A call that can fail returns a matgpu_status, and matgpu_last_error() says why.
//           Its result is then zeroed, and safe to free.
// Pointers  A null pointer or an out-of-range index or option is MATGPU_INVALID_ARGUMENT, unless
//           the call gives null a meaning. Any other pointer must be valid. Results are structs
//           that matgpu fills in: read them, but do not change them.
// Options   A struct of zeros, or a null pointer to one, means the defaults.
// Threads   Any thread may make any call, and threads may share files, values and textures.
//           Nothing may use an object while it is closed or freed.
// CUDA      matgpu uses each device's primary context, as the runtime API does, and never changes
//           the current device. A `void *stream` is a cudaStream_t; null is the default stream.
//           Freeing never blocks, and is safe while queued work still uses the memory.

#ifndef MATGPU_H
#define MATGPU_H


#define MATGPU_MAJOR 0
#define MATGPU_MINOR 2
#define MATGPU_PATCH 0


#include <stddef.h>

// The outcome of a call.
typedef enum matgpu_status {
  // Success, which is 0.
  MATGPU_OK,
  // A pointer, index, path, option or buffer is wrong.
  MATGPU_INVALID_ARGUMENT,
  // No variable or field has that name. The message lists near ones.
  MATGPU_NOT_FOUND,
  // The file could not be opened or read.
  MATGPU_IO_ERROR,
  // The file is something other than a MAT-file.
  MATGPU_NOT_MAT,
  // The file is cut short, contradicts itself or fails a checksum.
  MATGPU_CORRUPT,
  // The file or the request is valid, but beyond matgpu or the device.
  MATGPU_UNSUPPORTED,
  // The data passes a limit of matgpu or of the device, which the message names.
  MATGPU_LIMIT,
  // Host or device memory ran out, or the load would pass `memory_limit`.
  MATGPU_OUT_OF_MEMORY,
  // Host memory could not be page-locked.
  MATGPU_LOCK_REFUSED,
  // There is no usable CUDA driver or device.
  MATGPU_NO_DEVICE,
  // A CUDA call failed.
  MATGPU_CUDA_ERROR,
  // A bug in matgpu.
  MATGPU_INTERNAL_ERROR,
} matgpu_status;

// What a variable, cell or field holds. Later releases may add kinds, so give a `switch` a `default`.
typedef enum matgpu_kind {
  // A numeric or logical array.
  MATGPU_ARRAY,
  // A char array: UTF-16 units, column-major, always on the host.
  MATGPU_TEXT,
  // A sparse matrix in 0-based CSC form, validated, as `cusparseCreateCsc` takes it.
  MATGPU_SPARSE,
  // A cell array.
  MATGPU_CELL,
  // A struct array or an old-style object.
  MATGPU_STRUCT,
  // A function handle, an object of Java or COM, or one that a warning says cannot be decoded.
  MATGPU_OPAQUE,
  // A string array. `matgpu_text` gives each element.
  MATGPU_STRING,
  // A datetime array: int64 microseconds since 1970, with `INT64_MIN` for NaT. Like the next three,
  // its `data` is on the host, column-major without gaps or `strides`, and must not be written to.
  MATGPU_DATETIME,
  // A duration array: int64 microseconds, with `INT64_MIN` for NaN.
  MATGPU_DURATION,
  // A categorical array: int32 codes for `matgpu_category`, with -1 for undefined.
  MATGPU_CATEGORICAL,
  // An array of an enumeration's members, likewise.
  MATGPU_ENUMERATION,
  // A table or timetable, whose fields are its columns. Row times come first.
  MATGPU_TABLE,
  // A containers.Map or dictionary, whose fields are named by its keys.
  MATGPU_MAP,
  // One object of any other class, whose fields are its properties.
  MATGPU_OBJECT,
  // An array of those, which are its children.
  MATGPU_OBJECT_ARRAY,
  // No kind. It keeps room in the type for those of later releases.
  MATGPU_KIND_LIMIT = 2147483647,
} matgpu_kind;

// The type of a number, or of each part of a complex one. A bool is one byte, 0 or 1.
typedef enum matgpu_type {
  MATGPU_NO_TYPE,
  MATGPU_BOOL,
  MATGPU_UINT8,
  MATGPU_UINT16,
  MATGPU_UINT32,
  MATGPU_UINT64,
  MATGPU_INT8,
  MATGPU_INT16,
  MATGPU_INT32,
  MATGPU_INT64,
  MATGPU_FLOAT16,
  MATGPU_BFLOAT16,
  MATGPU_FLOAT32,
  MATGPU_FLOAT64,
} matgpu_type;

// Where data is and, on the host, how it is locked.
typedef enum matgpu_memory {
  // Ordinary host memory.
  MATGPU_MEMORY_PAGEABLE,
  // Locked by `mlock`. CUDA does not know that it is.
  MATGPU_MEMORY_MLOCK,
  // Locked by `cudaHostAlloc`, for every device.
  MATGPU_MEMORY_HOST_ALLOC,
  // Huge pages locked by `cudaHostRegister`, for every device.
  MATGPU_MEMORY_REGISTER,
  // Device memory.
  MATGPU_MEMORY_DEVICE,
} matgpu_memory;

// Where a load puts its data.
typedef enum matgpu_destination {
  // Page-locked host memory. The load fails rather than give pageable memory.
  MATGPU_TO_PINNED,
  // Device memory.
  MATGPU_TO_DEVICE,
  // Ordinary host memory, without starting CUDA.
  MATGPU_TO_HOST,
} matgpu_destination;

// What lies between the columns of a numeric array, or in row order between its rows.
typedef enum matgpu_layout {
  // Pitched on a device, and linear on the host.
  MATGPU_LAYOUT_DEFAULT,
  // Nothing.
  MATGPU_LAYOUT_LINEAR,
  // Enough to align each, as far as 1.25 times the array's bytes allow.
  MATGPU_LAYOUT_PITCHED,
  // What `cudaMallocPitch` would leave, whatever it costs.
  MATGPU_LAYOUT_DRIVER_PITCH,
  // Zeros that round rows and columns up to a multiple of `padding`. 128 gives ViennaCL's matrix.
  MATGPU_LAYOUT_PADDED,
} matgpu_layout;

// Which index varies fastest in memory. The shape stays MATLAB's.
typedef enum matgpu_order {
  // The first, as in MATLAB.
  MATGPU_COLUMN_MAJOR,
  // The last, as in C.
  MATGPU_ROW_MAJOR,
} matgpu_order;

// How to page-lock host memory.
typedef enum matgpu_pin {
  // The quicker of CUDA's two ways, or `mlock` if there is no GPU.
  MATGPU_PIN_AUTO,
  MATGPU_PIN_HOST_ALLOC,
  MATGPU_PIN_REGISTER,
  MATGPU_PIN_MLOCK,
} matgpu_pin;

// Where compressed data is inflated.
typedef enum matgpu_inflate {
  MATGPU_INFLATE_AUTO,
  MATGPU_INFLATE_CPU,
  MATGPU_INFLATE_GPU,
} matgpu_inflate;

// How kernels read `A(i+1, j+1, k+1)`. The last coordinate runs through all remaining dimensions.
typedef enum matgpu_texture_kind {
  // 2-D for a matrix, and else 3-D.
  MATGPU_TEXTURE_AUTO,
  // `tex1D(t, i)`, over a CUDA array that holds a copy, as are the next four.
  MATGPU_TEXTURE_1D,
  // `tex2D(t, i, j)`.
  MATGPU_TEXTURE_2D,
  // `tex3D(t, i, j, k)`.
  MATGPU_TEXTURE_3D,
  // `tex1DLayered(t, i, j)`.
  MATGPU_TEXTURE_1D_LAYERED,
  // `tex2DLayered(t, i, j, k)`.
  MATGPU_TEXTURE_2D_LAYERED,
  // `tex1Dfetch(t, n)`, over the array's own memory, padding included.
  MATGPU_TEXTURE_LINEAR,
  // `tex2D(t, i, j)`, over the array's own memory, which needs an aligned pitch.
  MATGPU_TEXTURE_PITCHED,
} matgpu_texture_kind;

// What a read outside the array gives.
typedef enum matgpu_address {
  // The nearest element.
  MATGPU_ADDRESS_CLAMP,
  // Zero.
  MATGPU_ADDRESS_BORDER,
  // The array repeats. It needs normalised coordinates.
  MATGPU_ADDRESS_WRAP,
  // The array repeats, mirrored. It needs normalised coordinates.
  MATGPU_ADDRESS_MIRROR,
} matgpu_address;

// A version of the file format.
typedef enum matgpu_save_format {
  // v7, unless a variable of 2 GiB or `MATGPU_DEFLATE_NONE` needs v7.3.
  MATGPU_SAVE_AUTO,
  MATGPU_SAVE_V4,
  MATGPU_SAVE_V6,
  MATGPU_SAVE_V7,
  MATGPU_SAVE_V73,
} matgpu_save_format;

// Where arrays are compressed.
typedef enum matgpu_deflate {
  // On the GPU for large arrays that are there, and else on the host.
  MATGPU_DEFLATE_AUTO,
  MATGPU_DEFLATE_CPU,
  MATGPU_DEFLATE_GPU,
  // Nowhere, in v7.3.
  MATGPU_DEFLATE_NONE,
} matgpu_deflate;

// An open MAT-file of any version.
typedef struct matgpu_file matgpu_file;

// A description of a value, without its data.
typedef struct matgpu_info {
  // Its path, such as `trials(2).x`, to load it by, unless it goes through a range of cells or elements.
  const char *path;
  // What MATLAB's `class` would say.
  const char *class_name;
  // What it holds.
  enum matgpu_kind kind;
  // The type of its numbers, if it has any.
  enum matgpu_type type;
  // Whether they are complex.
  int is_complex;
  // Whether its data is compressed in the file.
  int is_compressed;
  // The number of dimensions. An opaque object may have none.
  size_t rank;
  // MATLAB's `size`.
  const size_t *shape;
  // The bytes of its own data once loaded, without padding; 0 if that is not known.
  size_t size_bytes;
  // The length of `children`.
  size_t child_count;
  // Its cells or fields, as deep as was asked. Cells that hold `[]` are left out.
  const struct matgpu_info *children;
  // Private.
  void *private_;
} matgpu_info;

// Something loaded. Fields that do not apply to its kind are 0.
//
// Element `(i, j, k)`, from 0, is at `(char *)data + i*strides[0] + j*strides[1] + k*strides[2]`.
typedef struct matgpu_value {
  // What it holds.
  enum matgpu_kind kind;
  // The type of its numbers.
  enum matgpu_type type;
  // Whether they are complex: real and imaginary parts alternate, unless they were split.
  int is_complex;
  // Where `data` is.
  enum matgpu_memory memory;
  // The device's number, for device memory.
  int device;
  // What MATLAB's `class` would say.
  const char *class_name;
  // The number of dimensions: at least 2, but 0 for an opaque object.
  size_t rank;
  // MATLAB's `size`.
  const size_t *shape;
  // The elements, or a sparse matrix's nonzeros. You may write to them, unless the kind says not.
  void *data;
  // The bytes at `data`, padding included.
  size_t size_bytes;
  // For each dimension, the bytes from one index to the next.
  const size_t *strides;
  // The bytes from one column to the next, or in row order from one row to the next.
  size_t pitch_bytes;
  // The pitch in elements, as cuBLAS wants it.
  size_t leading_dimension;
  // The bytes of one column, or row, without padding: a `cudaPitchedPtr`'s `xsize`.
  size_t width_bytes;
  // The pitches from one slice to the next: a `cudaPitchedPtr`'s `ysize`.
  size_t height;
  // The bytes from a complex element's real part to its imaginary part.
  size_t imaginary_offset;
  // The number of a sparse matrix's nonzeros.
  size_t nonzeros;
  // `MATGPU_INT32` or `MATGPU_INT64`, for the next two. They are in the same memory as `data`.
  enum matgpu_type index_type;
  // Where each column starts among the nonzeros, and then their number.
  void *column_starts;
  // The row of each nonzero.
  void *row_indices;
  // The number of a struct's fields, a table's columns, a map's keys or an object's properties.
  size_t field_count;
  // The number of cells, or of a struct's elements times its fields.
  size_t child_count;
  // Oddities of the file that lost no data, one to a line and safe to print. Usually "".
  const char *warnings;
  // Private.
  const void *private_[3];
} matgpu_value;

// How to load. Zeros give verified, column-major arrays of MATLAB's class in pinned memory.
typedef struct matgpu_options {
  // The kind of memory, for a load. Uploads and textures always go to the device.
  enum matgpu_destination to;
  // Text and sparse matrices keep their form under this and the next three.
  enum matgpu_layout layout;
  // The multiple for `MATGPU_LAYOUT_PADDED`, in elements.
  size_t padding;
  // The order of elements.
  enum matgpu_order order;
  // If set, a complex array is a plane of real parts and then one of imaginary parts.
  int split_complex;
  // A type to cast numbers to. Floats are rounded once; integers round, saturate and take NaN as 0.
  enum matgpu_type cast;
  // `MATGPU_INT32` or `MATGPU_INT64` for sparse indices, instead of the smaller that suffices.
  enum matgpu_type index_type;
  // Set it to name device 0 below, instead of the thread's current device.
  int has_device;
  // The number of the device to use, unless this and `has_device` are both 0.
  int device;
  // For `MATGPU_TO_PINNED`.
  enum matgpu_pin pin;
  // For compressed files.
  enum matgpu_inflate inflate;
  // If set, a compressed v7 variable is inflated only as far as is needed, and is not verified.
  int skip_checksum;
  // The most threads to keep busy, instead of one for each core.
  int threads;
  // The most bytes that the arrays may take, instead of the memory that is available.
  size_t memory_limit;
} matgpu_options;

// Memory of yours, to be filled with one numeric array. What lies between elements is left alone.
typedef struct matgpu_buffer {
  // From `malloc`, `cudaHostAlloc`, `cudaMalloc`, `cudaGetSymbolAddress` and the like.
  void *data;
  // The bytes at `data`. An array that needs more is an error.
  size_t size_bytes;
  // It must be the array's type, or else the options' `cast`.
  enum matgpu_type type;
  // Whether its elements are complex.
  int is_complex;
  // The length of `shape`, at least 2; or 0 to take any shape that fits.
  size_t rank;
  // The MATLAB shape that the array must have.
  const size_t *shape;
  // For each dimension, the bytes from one index to the next. If null, there are no gaps, and
  // the options' `order` and `split_complex` apply.
  const size_t *strides;
} matgpu_buffer;

// How to make a texture. Zeros give point sampling of the stored values, clamped.
typedef struct matgpu_texture_options {
  // What it lies over.
  enum matgpu_texture_kind kind;
  // For x, y and z.
  enum matgpu_address address[3];
  // If set, reads interpolate, and element `i` is at the coordinate `i + 0.5`.
  int linear_filter;
  // If set, coordinates run from 0 to 1 across the array.
  int normalized_coordinates;
  // If set, 8- and 16-bit integers are read as floats from 0, or -1 if signed, to 1.
  int normalized_reads;
  // Textures have no 64-bit type. If set, such a number is an `int2`, for
  // `__hiloint2double(w.y, w.x)`; otherwise it is an error, and you can cast it.
  int two_words;
  // If set, the CUDA array also gets a surface.
  int with_surface;
} matgpu_texture_options;

// A texture, which keeps the memory under it alive.
typedef struct matgpu_texture {
  // The `cudaTextureObject_t`.
  unsigned long long object;
  // The `cudaSurfaceObject_t`, if one was asked for.
  unsigned long long surface;
  // The `cudaArray_t`, if it lies over one.
  void *array;
  // Private.
  void *private_;
} matgpu_texture;

// A variable, cell or field to save. Start from zeros, and set what its kind needs.
typedef struct matgpu_variable {
  // That of a variable or a field.
  const char *name;
  // An array, text, a sparse matrix, a cell array or a struct array.
  enum matgpu_kind kind;
  // The length of `shape`. With 0, an array or a struct is 1x1, and a cell array is a row.
  size_t rank;
  // The MATLAB shape. An array with one dimension is a row.
  const size_t *shape;
  // An array's first element. For text, a UTF-8 string or, with a shape, UTF-16 units on the host.
  const void *data;
  // The type of an array. 16-bit floats are saved as singles.
  enum matgpu_type type;
  // Whether an array's elements are interleaved complex numbers.
  int is_complex;
  // Whether an array's `data` is device memory.
  int is_on_device;
  // For each dimension of an array, the bytes from one index to the next. If null, it is
  // column-major without gaps.
  const ptrdiff_t *strides;
  // The length of `children`.
  size_t child_count;
  // The cells, in column-major order. For a struct, every field of the first element, which name
  // the fields, then those of the second, and so on; or if there are no elements, only names.
  // For a sparse matrix, three vectors in 0-based CSC form: column starts, rows and values.
  const struct matgpu_variable *children;
} matgpu_variable;

// The options of a save.
typedef struct matgpu_save_options {
  // The version to write.
  enum matgpu_save_format format;
  // Where arrays are compressed.
  enum matgpu_deflate deflate;
  // The most threads to keep busy, or 0 for all cores.
  int threads;
  // The stream of the current device that wrote the arrays, to wait for it alone. If null, the
  // save waits for all work on each device that holds an array.
  void *stream;
  // Whether to return before the file is on the disk.
  int skip_sync;
} matgpu_save_options;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's latest failed call failed, as UTF-8 that is safe to print. It is never null,
// and is valid until the thread's next failure.
const char *matgpu_last_error(void);

// Opens a file and reads its variables' headers.
enum matgpu_status matgpu_open(const char *filename, struct matgpu_file **file);

// Opens a MAT-file that is in host memory. The bytes must stay as they are until it is closed.
enum matgpu_status matgpu_open_bytes(const void *bytes,
                                     size_t size_bytes,
                                     struct matgpu_file **file);

// Closes a file; null is ignored. What was loaded from it stays valid.
void matgpu_close(struct matgpu_file *file);

// The number of variables.
enum matgpu_status matgpu_variable_count(const struct matgpu_file *file, size_t *count);

// The name of a variable, in file order from 0. It is valid until the file is closed.
enum matgpu_status matgpu_variable_name(const struct matgpu_file *file,
                                        size_t index,
                                        const char **name);

// Describes what is at `path`, and `depth` levels of what is inside it, without loading it.
// Paths are MATLAB's, 1-based: `A`, `s.data`, `trials(2).x`, `c{3}`, `A(1:2:end,:,5)`.
enum matgpu_status matgpu_describe(const struct matgpu_file *file,
                                   const char *path,
                                   size_t depth,
                                   struct matgpu_info *info);

// Frees what `matgpu_describe` gave, children included, and zeroes it. Null is ignored.
void matgpu_info_free(struct matgpu_info *info);

// Frees what a load or an upload gave, with all that is inside it, and zeroes it. It does nothing
// to null, to zeros, or to a cell or field, which belongs to its load.
void matgpu_free(struct matgpu_value *value);

// Loads what is at `path`, such as `A`, `trials(2).x`, `c{3}` or `A(1:100,:,5)`, with all that is
// inside it. It blocks; the data is then ready on every stream. Free it with `matgpu_free`.
enum matgpu_status matgpu_load(const struct matgpu_file *file,
                               const char *path,
                               const struct matgpu_options *options,
                               struct matgpu_value *value);

// Loads `count` paths, or every variable if `count` is 0, as a 1x1 struct whose field names are
// the paths. That is quicker than a load for each: a compressed variable is inflated once.
enum matgpu_status matgpu_load_many(const struct matgpu_file *file,
                                    const char *const *paths,
                                    size_t count,
                                    const struct matgpu_options *options,
                                    struct matgpu_value *values);

// Starts CUDA on a device and loads matgpu's kernels, which the first load would otherwise do.
enum matgpu_status matgpu_prepare_device(int device);

// Blocks until all memory that has been freed can be reused. That otherwise happens in the background.
enum matgpu_status matgpu_settle_memory(void);

// Waits for the devices, and gives back the memory that matgpu keeps for reuse.
// Pinned and device memory also goes back by itself, two seconds after the last free.
enum matgpu_status matgpu_release_cached_memory(void);

// A cell, by its column-major index from 0. In a struct, `index` is `element * field_count + field`.
// The child is valid until its load is freed.
enum matgpu_status matgpu_child(const struct matgpu_value *parent,
                                size_t index,
                                struct matgpu_value *child);

// A field, by name, of the struct's element with this column-major index from 0.
// A table, a map or an object has only element 0. It is valid until its load is freed.
enum matgpu_status matgpu_field(const struct matgpu_value *parent,
                                size_t element,
                                const char *name,
                                struct matgpu_value *field);

// The name of a struct's field, in stored order from 0. It is valid until its load is freed.
enum matgpu_status matgpu_field_name(const struct matgpu_value *parent,
                                     size_t index,
                                     const char **name);

// A row of a char array as UTF-8, from 0; above two dimensions, page follows page. Row 0 of
// empty text is "". Of strings, a categorical or an enumeration it is the element with that
// column-major index, or null if that is missing. It is valid until its load is freed.
enum matgpu_status matgpu_text(const struct matgpu_value *value, size_t row, const char **text);

// The number of categories of a categorical, or of the members that occur in an enumeration's array.
enum matgpu_status matgpu_category_count(const struct matgpu_value *value,
                                         size_t *count);

// The name that a code stands for. It is valid until its load is freed.
enum matgpu_status matgpu_category(const struct matgpu_value *value,
                                   size_t code,
                                   const char **name);

// A datetime's zone, such as "Europe/London", or "" if its times are those of a clock and not UTC.
// It is valid until its load is freed.
enum matgpu_status matgpu_time_zone(const struct matgpu_value *value, const char **zone);

// The name of a table's row, from 0, or null if its rows have none. It is valid until its load is freed.
enum matgpu_status matgpu_row_name(const struct matgpu_value *table,
                                   size_t row,
                                   const char **name);

// Loads one numeric array or slice into your buffer, and blocks. For device memory, set the options'
// `to` to `MATGPU_TO_DEVICE`; it then first waits for all work on that device. After an error the
// buffer's contents are unspecified.
enum matgpu_status matgpu_load_into(const struct matgpu_file *file,
                                    const char *path,
                                    const struct matgpu_options *options,
                                    const struct matgpu_buffer *buffer);

// Queues a copy of a host array into a new device array, in the options' layout, order and type.
// From CUDA's pinned memory it returns at once. Later work on `stream` sees the copy complete.
// Until then `host` may be freed, but not written.
enum matgpu_status matgpu_upload(const struct matgpu_value *host,
                                 const struct matgpu_options *options,
                                 void *stream,
                                 struct matgpu_value *device);

// As `matgpu_upload`, into your device buffer, which must stay allocated until `stream` has run the copy.
enum matgpu_status matgpu_upload_into(const struct matgpu_value *host,
                                      const struct matgpu_options *options,
                                      void *stream,
                                      const struct matgpu_buffer *buffer);

// Blocks until all that matgpu has queued on a device array is done.
enum matgpu_status matgpu_wait(const struct matgpu_value *device);

// Makes later work on `stream` wait for all that matgpu has queued on a device array. It does not block.
enum matgpu_status matgpu_stream_wait(const struct matgpu_value *device,
                                      void *stream);

// Copies the elements of a device or host array into host memory, without padding and with complex
// parts interleaved. It first waits for all work on the array's device, your kernels included.
enum matgpu_status matgpu_download(const struct matgpu_value *value,
                                   enum matgpu_order order,
                                   void *destination,
                                   size_t size_bytes);

// Makes a texture of a device array, which may then be freed. It first waits for all work on the
// device, and blocks until the texture is ready.
enum matgpu_status matgpu_texture_create(const struct matgpu_value *device,
                                         const struct matgpu_texture_options *options,
                                         struct matgpu_texture *texture);

// Loads one numeric array or slice into a texture, and blocks. The default layout is the one that
// the texture needs.
enum matgpu_status matgpu_load_texture(const struct matgpu_file *file,
                                       const char *path,
                                       const struct matgpu_options *options,
                                       const struct matgpu_texture_options *texture_options,
                                       struct matgpu_texture *texture);

// Queues a copy of a device array, of the texture's shape and type, into its CUDA array. It does
// not block, and later work on `stream` sees the new values.
enum matgpu_status matgpu_texture_update(const struct matgpu_texture *texture,
                                         const struct matgpu_value *device,
                                         void *stream);

// Frees a texture and zeroes it. It does nothing to null or to zeros.
void matgpu_texture_free(struct matgpu_texture *texture);

// Saves `count` variables from host or device memory, and blocks. What MATLAB would reject is
// `MATGPU_INVALID_ARGUMENT`, and a variable too large for the format `MATGPU_LIMIT`. After any
// failure, the file that was at `filename` is still there.
enum matgpu_status matgpu_save(const char *filename,
                               const struct matgpu_variable *variables,
                               size_t count,
                               const struct matgpu_save_options *options);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MATGPU_H */

// The cudaPitchedPtr of a matgpu_value, for code that includes cuda_runtime.h.
#define MATGPU_PITCHED_PTR(value) \
  make_cudaPitchedPtr((value).data, (value).pitch_bytes, (value).width_bytes, (value).height)
