# Every failure of the runtime. `make generate` turns this file into generated/.
# The language is described in docs/generator/catalog.md.
#
# yaml-language-server: $schema=generator/faultbook/catalog.schema.json

package: faultbook_errors
title: Error reference
doc: Every error that the Faultbook runtime raises.
base:
  name: FaultbookError
  doc: The root of every error that the runtime raises.
output:
  line_length: 100
  targets: {c: faultbook_errors}
skip_frames: [faultbook_llm.device, faultbook_llm.ops.library]
triggers:
  path: tests/triggers
  missing: fail

features:
  cuda:
    doc: NVIDIA GPUs, through the `cuda12` or `cuda13` extra.

# The sentences that code adds to an error as notes, with `str.format`.
constants:
  NOTE_ALSO: "also: {problem}"
  NOTE_ARGUMENT: "the argument is {kernel}.{name}"
  NOTE_BATCH: "this is about prompt {index} of the batch, counted from 0"
  NOTE_CLEANING_UP: "cleaning up also failed: {error}"
  NOTE_DRAFT: this is about the draft, which is either `ngram` or a model
  NOTE_EXTERN_C: declare the kernel extern "C" to keep its name
  NOTE_IN_BOTH: "it is in both {first} and {second}"
  NOTE_IN_NO_FILE: "it is in no weight file of {folder}"
  NOTE_LISTED_TWICE: "it is listed twice in {path}"
  NOTE_MORE: "also: {count} more, which `faultbook-llm inspect` lists"
  NOTE_NEAR: "did you mean {names}?"
  NOTE_NOT_IN: "it is not in {path}"
  NOTE_PROMPT_SIZE: "the prompt has {tokens} tokens, and {wanted} more are wanted"
  NOTE_SETTING_FILE: "the setting is in {path}"
  NOTE_STORED_AS: "it is stored as {dtype}"
  NOTE_TENSOR_FILE: "tensor {name} is in {path}"
  NOTE_TOGETHER: "this is about {name}, one of the models that were planned together"
  NOTE_WEIGHT_BYTES: "the weights alone take {size:,} bytes on {device}"

# Exit statuses follow sysexits.h.
categories:
  DeviceError:
    doc: A device, or the driver beneath it, fails or cannot be had.
    exit: 69
    http: 503
  DeviceBufferError:
    doc: A buffer is used in a way that its shape, type or place does not allow.
    exit: 70
  KernelError:
    doc: A kernel cannot be compiled, found or launched.
    exit: 70
  CheckpointError:
    doc: A checkpoint cannot be read, or is not what its config promises.
    exit: 65
  OperationError:
    doc: An operation refuses its operands.
    exit: 65
  PlanningError:
    doc: The model asks for something that the runtime cannot carry out.
    exit: 65
  SessionError:
    doc: A request does not fit the model's context or cache, or comes at the wrong time.
    exit: 70
  WorkerError:
    doc: The process that holds a supervised model's device fails.
    exit: 69
    http: 503
  ServerError:
    doc: The HTTP server refuses a request, or cannot start.
    exit: 69

errors:
  # FB00xx: the driver and poison

  DriverError:
    code: FB0001
    parents: DeviceError
    doc: A CUDA driver entry point answered with a status other than zero. The runtime raises it as the cause of another error.
    message: "{op} failed with {status_name} ({status})"
    help: Run `faultbook-llm doctor` to check the driver, and `faultbook explain {status}` for the status.
    fields:
      op: {type: str, doc: The entry point.}
      status: {type: int, doc: The `CUresult` that it answered.}
    example: {op: cuMemAlloc, status: 1}
  NvrtcError:
    code: FB0002
    parents: DeviceError
    doc: An NVRTC entry point answered with a status other than zero. The runtime raises it as the cause of another error.
    message: "{op} failed with {status_name} ({status})"
    help: Run `faultbook-llm doctor` to check that NVRTC is installed and matches the driver.
    fields:
      op: {type: str, doc: The entry point.}
      status: {type: int, doc: The `nvrtcResult` that it answered.}
    example: {op: nvrtcCompileProgram, status: 5}
  DevicePoison:
    code: FB0003
    parents: DeviceError
    doc: The device is unusable until the process ends. The first fault is this error's cause.
    message: "the device is unusable until this process ends: {reason}"
    help: Restart the process. If the fault comes back, set FAULTBOOK_SYNC_LAUNCHES=1 to learn which kernel causes it, and check the GPU with `nvidia-smi -q`.
    fields:
      reason: {type: str, doc: The first fault.}
    poison: always
    example: {reason: cuStreamSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS (700)}
  CudaError:
    code: FB0004
    parents: DeviceError
    feature: cuda
    doc: A context, stream or other general CUDA call failed.
    message: "CUDA error: {source}"
    help: Run `faultbook-llm doctor` to check the driver, or pass `--device cpu`.
    source: {type: DriverError, convert: true}
    example:
      source: {op: cuStreamCreate, status: 201}
  NativeError:
    code: FB0005
    parents: DeviceError
    doc: The CUDA binding itself raised, because there is no driver library or it lacks an entry point.
    transparent: true
    help: Install or update the NVIDIA driver, or pass `--device cpu`.
    source: Exception
    example: {source: "libcuda.so.1: cannot open shared object file"}
  BackendFailure:  # faultbook: allow[never-raised]  (users' own `backend()` blocks make it)
    code: FB0006
    doc: The backend-neutral form of any error here, for callers that know no catalog.
    message: "the inference backend failed: {message}"
    help: This error's cause has the details and its own help.
    fields:
      message: {type: str, doc: The text of the original error.}
    example: {message: no CUDA device has the number 3}
  OutOfMemory:
    code: FB0007
    parents: DeviceError
    doc: The device has too little free memory, even after the allocator emptied its cache.
    message: "out of device memory (bytes requested: {requested:,}; free: {free:,}; total: {total:,})"
    help: Stop other programs that use the device, lower `--max-context` or `--kv-memory`, or use a smaller or quantized model.
    fields:
      requested: {type: int | None, default: null, if_none: unknown, doc: Bytes asked for.}
      free: {type: int | None, default: null, if_none: unknown, doc: Bytes free at the time.}
      total: {type: int | None, default: null, if_none: unknown, doc: Bytes that the device has.}
    bases: [MemoryError]
    retryable: true
    example: {requested: 4294967296, free: 1073741824, total: 8589934592}
  ForkedProcess:
    code: FB0008
    parents: DeviceError
    doc: A device that was opened before `fork` is used in the child, where it no longer works.
    message: "the device was opened in process {parent} and cannot be used in its fork, process {child}"
    help: Start workers with `multiprocessing.get_context("spawn")`, or open the device after the fork.
    fields:
      parent: {type: int, doc: The id of the process that opened the device.}
      child: {type: int, doc: The id of this process.}
    exit: 70
    example: {parent: 4100, child: 4107}
  IncompatibleDriver:
    code: FB0009
    parents: DeviceError
    doc: The NVIDIA driver is a major version older than the installed NVRTC, so it can run nothing that NVRTC makes.
    message: "the driver serves CUDA {driver}, but kernels are compiled for CUDA {compiler}"
    help: Update the driver. For a CUDA 12 driver, install the `cuda12` extra in a new environment instead, with `pip install ".[cuda12]"` in the Faultbook checkout.
    fields: {driver: str, compiler: str}
    example: {driver: "12.4", compiler: "13.0"}
  UnsupportedDevice:
    code: FB0010
    parents: DeviceError
    doc: The GPU is older than the kernels allow.
    message: "{device} is too old; the supported targets are {supported}"
    help: Use a GPU of compute capability 7.5 or later, or pass `--device cpu`.
    fields: {device: str, supported: str}
    example: {device: "Tesla P100, sm_60", supported: "sm_75, sm_80, sm_90"}
  MissingCompiler:
    code: FB0011
    parents: DeviceError
    doc: The CPU device compiles its kernels when they are first used, and finds no C compiler.
    message: "no C compiler works: {reason}"
    help: Install GCC or Clang, set CC to one, or run `pip install ".[ziglang]"` in the Faultbook checkout.
    fields: {reason: str}
    example: {reason: "CC is not set, cc is not on PATH, and ziglang is not installed"}
    cases:
      NoneFound: CC is not set, cc is not on PATH, and ziglang is not installed
      NotCommand:
        message: "CC={command} is not a command: {detail}"
        help: Correct the quoting in CC, or unset it to use the system's compiler.
        fields: {command: str, detail: str}
        example: {command: gcc 'unclosed, detail: No closing quotation}
      NotFound:
        message: "CC names {program}, which was not found"
        help: Install {program}, or correct CC. With CC unset, the system's `cc` is used, or else the `ziglang` extra.
        fields: {program: str}
        example: {program: gcc-99}
      CannotRun:
        message: "{command} cannot be run: {detail}"
        help: Check that {command} is a program for this machine and that you may run it, or set CC to another compiler.
        fields: {command: str, detail: str}
        example: {command: ./cc, detail: "[Errno 2] No such file or directory: './cc'"}
      Fails:
        message: "{command} --version fails: {output}"
        help: Mend what it reports, or set CC to another compiler.
        fields: {command: str, output: str}
        example: {command: ./cc, output: no licence}
      FailsSilently:
        message: "{command} --version fails: exit status {status}"
        help: Run that command to see why it fails, or set CC to another compiler.
        fields: {command: str, status: int}
        example: {command: ./cc, status: 1}
  MissingExtra:
    code: FB0012
    doc: A feature needs a package from one of the optional extras.
    message: "the Python module {module} is missing; it comes with the {extra} extra"
    help: Run `pip install ".[{extra}]"` in the Faultbook checkout.
    fields:
      extra: str
      module: {type: str, doc: The module that could not be imported.}
    bases: [ImportError]
    exit: 69
    example: {extra: llm, module: numpy}
  InvalidSetting:
    code: FB0013
    doc: An option or an environment variable has a value that it cannot take.
    message: "{name} is {value}, but must be {expected}"
    help: Change {name}, or leave it out to get its default.
    fields: {name: str, value: str, expected: str}
    bases: [ValueError]
    exit: 64
    http: 400
    example: {name: threads, value: "0", expected: a whole number from 1 to 1024}
    cases:
      OneOf:
        fix:
          expected: "one of {choices}"
        fields: {choices: str}
        example: {name: FAULTBOOK_CPU_ISA, value: "'avx512'", choices: "portable, sdot, avx2, avx-vnni, avx512-vnni, avx512-bf16, auto"}
      ShortText:
        fix:
          name: the calibration text
          value: "{tokens} tokens long"
          expected: "at least {least}"
        help: Give `--calibrate` some pages of text like that which the model will meet.
        fields: {tokens: int, least: int}
        example: {tokens: 10, least: 32}
      Either:
        fix:
          expected: "{first} or {second}"
        fields: {first: str, second: str}
        example: {name: generation_config, value: "'always'", first: none, second: auto}
      Positive:
        fix:
          expected: a whole number above zero
        example: {name: max_context}
      UpTo:
        fix:
          expected: "a whole number from 1 to {limit}"
        fields: {limit: int}
        example: {limit: 1024}
      Size:
        fix:
          expected: a size such as 512MB or 2GiB
        example: {name: "--kv-memory", value: "'plenty'"}
      Seconds:
        fix:
          expected: "from {least} to {most:,} seconds"
        fields: {least: float, most: int}
        example: {name: client_timeout, least: 0.1, most: 86400}
      StepTimeout:
        fix:
          name: step_timeout
          expected: a number of seconds, at least 1
      NeedsSupervision:
        fix:
          expected: None, unless the model is supervised
        help: Load the model with `supervised=True`, or leave {name} out.
        example: {name: step_timeout, value: "10"}
      UnclosedReasoning:
        fix:
          name: the limit on reasoning
          expected: left out, since the model's response template has no fixed mark that closes reasoning
        help: Leave out `max_reasoning_tokens` or `budget_tokens`. `max_tokens` still limits the whole reply.
        example: {value: "1024"}
      OpenDevice:
        fix:
          name: device
          expected: a name such as 'cuda', since a supervised worker opens its own
        help: Pass the device's name. To share a device that is already open, leave out `supervised=True`.
        example: {value: "<Device cpu: x86_64, AVX2, 2 threads>"}
      DraftSize:
        fix:
          name: draft
          expected: "a model with a vocabulary of {wanted:,} tokens, not {found:,}"
        help: Choose a small model of the same family as the draft, or use `ngram`, which needs no model.
        fields: {wanted: int, found: int}
        example: {value: "'models/llama-odd-shapes'", wanted: 320, found: 323}
      DraftTokens:
        fix:
          name: draft
          expected: "a model with the same vocabulary, whose token {token} is {wanted!r}, not {found!r}"
        help: Choose a draft that shares the model's tokenizer, or use `ngram`, which needs no model.
        fields: {token: int, wanted: str, found: str}
        example: {value: "'models/smollm3'", token: 319, wanted: w60, found: <image>}
      NotModel:
        fix:
          name: model
          expected: a Model, as `load` returns
        help: Call `load` on the path or the name first, and pass what it returns.
        example: {value: PosixPath('models/llama')}
      UnknownKeyword:
        fix:
          name: a keyword
          expected: "one of {choices}"
        help: Check its spelling. Settings such as `max_tokens` and `temperature` go in a `Sampling`.
        fields: {choices: str}
        example: {value: "'max_tokens'", choices: "tools, tool_choice, parallel_tool_calls, chat_template_kwargs, continue_final_message"}
      NotKey:
        fix:
          name: a name or an id
          expected: text
        help: Pass the model's name or the session's id as one string.
        example: {value: "['tiny']"}
      QuantizeGguf:
        fix:
          name: the model to quantize
          value: "the GGUF file {model}"
          expected: a dense safetensors checkpoint
        help: Quantize the checkpoint that the file was made from. A GGUF file runs as it is.
        fields: {model: str}
        example: {model: models/model.gguf}
      FixedForNvFp4:
        fix:
          expected: "{only} for NVFP4"
        help: Leave {name} out, or use `--format affine`, which lets you choose it.
        fields: {only: int}
        example: {name: "--bits", value: "8", only: 4}
      SchemaFile:
        fix:
          name: "--json-schema"
          value: "{path} ({detail})"
          expected: a JSON file
        help: Give the path of a file that holds the schema as JSON, and not the schema itself.
        fields: {path: str, detail: str}
        example: {path: absent.json, detail: No such file or directory}
      SystemWithRaw:
        fix:
          name: "--system"
          value: given with --raw
          expected: used with the chat template
        help: Leave out `--raw`, or leave out `--system` and write its text into the prompt.
      NoPrompt:
        fix:
          name: PROMPT
          value: missing
          expected: an argument, or piped in
        help: Write the prompt after the model's name, in quotes, or pipe it in.
      PipedTooLong:
        fix:
          name: the piped text
          value: "longer than {limit:,} characters"
          expected: short enough for a model's context
        help: Pipe a part of it, as with `head -c 100000`.
        fields: {limit: int}
        example: {limit: 16777216}
      TextEncoding:
        fix:
          name: "the encoding of {path}"
          value: "not {encoding} at byte {offset:,}"
          expected: UTF-8, UTF-16 or UTF-32
        help: Save it as UTF-8. For a text from Windows, run `iconv -f WINDOWS-1252 -t UTF-8`.
        fields: {path: str, encoding: str, offset: int}
        example: {path: notes.txt, encoding: UTF-8, offset: 5}
      Origin:
        fix:
          name: "--cors-origin"
          expected: "* or like https://example.com"
        help: Give the page's scheme and host with no path, as in `http://localhost:3000`, or `*` for every page.
        example: {value: "'example.com'"}
      EmptyApiKey:
        fix:
          name: the API key
          value: empty
          expected: ASCII text without spaces
        help: Give `--api-key` or FAULTBOOK_API_KEY a value; a shell variable that is not set makes it empty. To serve with no key, remove both.
      UnsendableApiKey:
        fix:
          name: the API key
          value: something else
          expected: ASCII text without spaces
        help: Choose a key of letters, digits and punctuation, since clients send it in a header. Check it for a stray space or line break.
      NoApiKey:
        fix:
          name: "--host"
          expected: a loopback address, since the server has no API key
        help: Give the server a key, with `--api-key` or FAULTBOOK_API_KEY. To let in anyone who can reach this address, pass `--no-api-key`.
        example: {value: "'0.0.0.0'"}
      UnusedName:
        fix:
          name: "--name"
          expected: given at most once for each model
        help: Remove it, or list the model that it is for. A model has one id.
        example: {value: "'second'"}
      SameId:
        fix:
          name: a model's id
          expected: one that no other model has
        help: List each model once. If two have the same name, pass `--name` once for each model, in their order.
        example: {value: "'llama'"}
  WrongArgumentType:
    code: FB0015
    doc: A device, a buffer or a module is given an argument of another type than it takes.
    message: "{name} must be {expected}, not {actual}"
    help: Pass {name} as {expected}.
    fields: {name: str, expected: str, actual: str}
    bases: [TypeError]
    exit: 70
    example: {name: source, expected: str, actual: bytes}
  OutputFailed:
    code: FB0014
    doc: A command cannot write to standard output or standard error, so some of what it had to say is lost.
    message: "cannot write to {stream}: {reason}"
    help: Redirect it to a file that you may write to, on a disk with enough room.
    fields: {stream: str, reason: str}
    exit: 74
    example: {stream: standard output, reason: No space left on device}
    cases:
      Stdout:
        fix:
          stream: standard output
      Stderr:
        fix:
          stream: standard error

  # FB01xx: devices and buffers

  InvalidDevice:
    code: FB0101
    parents: DeviceError
    doc: The text does not name a device.
    message: "{device!r} is not a device"
    help: Use `auto`, `cpu`, `cuda`, or `cuda:N` for the GPU numbered N.
    fields:
      device: {type: str, doc: The text that was given.}
    bases: [ValueError]
    exit: 64
    http: 400
    example: {device: "tpu:0"}
  DeviceUnavailable:
    code: FB0102
    parents: DeviceError
    doc: No CUDA device has that number.
    message: "no CUDA device has the number {ordinal}"
    help: "`nvidia-smi -L` lists the GPUs. Check CUDA_VISIBLE_DEVICES, or pass `--device cpu`."
    fields:
      ordinal: {type: int, doc: The number asked for.}
    example: {ordinal: 3}
  ShapeMismatch:
    code: FB0103
    parents: DeviceBufferError
    doc: The two sides of a copy have different shapes.
    message: "expected shape {expected}, but got {actual}"
    help: Reshape one side, or allocate the buffer with shape {actual}.
    fields:
      expected: "tuple[int, ...]"
      actual: "tuple[int, ...]"
    bases: [ValueError]
    example: {expected: [4, 64], actual: [64, 4]}
  SizeMismatch:
    code: FB0104
    parents: DeviceBufferError
    doc: The two sides of a copy have different byte counts.
    message: "expected {expected} bytes, but got {actual}"
    help: Copy between buffers of one size, or take a view of the larger one.
    fields: {expected: int, actual: int}
    bases: [ValueError]
    example: {expected: 1024, actual: 512}
  TypeMismatch:
    code: FB0105
    parents: DeviceBufferError
    doc: A buffer is viewed as another element type than its own.
    message: "expected elements of type {expected}, but got {actual}"
    help: Convert the data to {expected} first.
    fields: {expected: str, actual: str}
    bases: [TypeError]
    example: {expected: float32, actual: bfloat16}
  CopyFailed:
    code: FB0106
    parents: DeviceError
    doc: A transfer to, from or within a device failed.
    message: "a copy failed: {reason}"
    help: Run `faultbook-llm doctor` to check the device.
    fields: {reason: str}
    example: {reason: cuMemcpyHtoD failed with CUDA_ERROR_INVALID_VALUE (1)}
    cases:
      Overlap:
        message: the source and the target overlap
        help: Copy through a third buffer, or choose views that do not overlap.
      Borrowed:
        message: the target is a borrowed array, which is for reading only
        help: Make the buffer with `upload`, which gives it memory of its own.
  NotAllocated:
    code: FB0107
    parents: DeviceBufferError
    doc: A lazily allocated buffer is read before any write, or after its release.
    message: the buffer holds no memory, as it was never written or has been released
    help: Write to the buffer first, or call `allocate()` if a kernel is to fill it. Do not use it after `release()`.
  NotCpuAccessible:
    code: FB0108
    parents: DeviceBufferError
    doc: A zero-copy host view is asked of device memory.
    message: the buffer is in device memory, which the host cannot view in place
    help: Call `read()` to get a copy on the host.
  NdarrayShape:
    code: FB0109
    parents: DeviceBufferError
    doc: NumPy cannot give a view the requested shape.
    message: "the buffer cannot take that shape: {source}"
    help: Give whole sizes of zero or more. A view must have as many elements as its buffer.
    source: Exception
    bases: [ValueError]
    example: {source: "cannot reshape array of size 12 into shape (5,2)"}
  InvalidView:
    code: FB0110
    parents: DeviceBufferError
    doc: A view reaches outside its buffer.
    message: "a view of size {size} at offset {offset} does not fit a buffer of size {buffer_size}"
    help: Keep the offset at zero or more, and offset plus size at most {buffer_size}.
    fields: {offset: int, size: int, buffer_size: int}
    bases: [ValueError]
    example: {offset: 96, size: 64, buffer_size: 128}
  RuntimeFailure:
    code: FB0111
    parents: DeviceError
    doc: The CPU device or a worker failed at run time.
    message: "the runtime failed: {message}"
    help: The server's log, or what the process wrote to standard error, says more. If it names no limit of the system, please report this.
    fields: {message: str}
    exit: 71
    http: 500
    example: {message: "cannot start 1000 threads: Resource temporarily unavailable"}
    cases:
      NoThreads:
        fix:
          message: "cannot start {threads} threads: {detail}"
        help: Lower `--threads`, or raise the system's limits on threads and memory.
        fields: {threads: int, detail: str}
        example: {threads: 1000, detail: Resource temporarily unavailable}
      NoWorker:
        fix:
          message: "cannot start a worker process: {detail}"
        help: Check that the Python program which started this process is still there, and the system's limits on processes, open files and memory.
        fields: {detail: str}
        example: {detail: "[Errno 2] No such file or directory: '/opt/env/bin/python'"}
      NoMatcher:
        fix:
          message: the process that runs grammars did not start
        help: Check the system's limits on processes, open files and memory. If the process wrote to standard error, that says more.
      WrongResult:
        fix:
          message: "a test kernel ran on {device}, but gave a wrong result"
        help: Do not trust results from {device}. Try another compiler through CC for the CPU, or update the driver for a GPU, and please report it.
        fields: {device: str}
        example: {device: cpu}

  # FB02xx: checkpoints

  CheckpointIo:
    code: FB0201
    parents: CheckpointError
    doc: Reading a checkpoint failed. This is still an OSError, with its errno and filename.
    transparent: true
    help: Check that the file is there and that you may read it.
    source: {type: OSError, convert: true}
    fields:
      path: {type: str | Path | None, default: null, doc: The file that was being read.}
    bases: [OSError]
    exit: 74
    example: {source: Permission denied, path: model/model.safetensors}
  ModelError:
    code: FB0202
    parents: CheckpointError
    doc: A header, config or tokenizer file cannot be used. Where the source is an InvalidValue or a MalformedFile, its help is passed on.
    transparent: true
    help: If you edited this file, mend it. Otherwise compare it with the model's published files, or use another copy of the model.
    source: Exception
    fields:
      path: {type: str | Path | None, default: null, doc: The file.}
      key: {type: str | None, default: null, doc: The key or tensor within it.}
    example: {source: "Expecting value: line 1 column 1 (char 0)", path: model/config.json}
  InvalidTensorSize:
    code: FB0203
    parents: CheckpointError
    doc: A tensor's shape and dtype disagree with its byte range.
    message: "tensor {name} needs {expected} bytes, but the file holds {actual}"
    help: Download the checkpoint again.
    fields:
      name: str
      expected: {type: int, doc: Bytes that shape and dtype call for.}
      actual: {type: int, doc: Bytes in the tensor's range.}
    bases: [ValueError]
    example: {name: lm_head.weight, expected: 4096, actual: 2048}
  IntegerConversion:
    code: FB0204
    parents: CheckpointError
    doc: A dimension or offset does not fit a kernel's integer argument.
    transparent: true
    help: Check the value against the model's published config.
    source: Exception
    fields:
      key: {type: str | None, default: null, doc: The config key or argument.}
      path: {type: str | Path | None, default: null, doc: The config file.}
    example: {source: 4294967296 does not fit a 32-bit integer, key: hidden_size}
    cases:
      Argument:
        fix:
          key: "an argument of {kernel}"
        help: Pass a smaller number, or declare the parameter with 64 bits and pass a `numpy.int64`.
        fields: {kernel: str}
        example: {kernel: scale, source: 2147483648 does not fit a 32-bit integer}
      BufferSize:
        fix:
          key: buffer size
        help: Check the buffer's shape, as no device has that much memory.
        example: {source: 18446744073709551616 bytes do not fit a 64-bit size}
  FloatConversion:
    code: FB0205
    parents: CheckpointError
    doc: A config scalar is not a finite float32.
    transparent: true
    help: Check the value against the model's published config.
    source: Exception
    fields:
      key: {type: str | None, default: null, doc: The config key.}
      path: {type: str | Path | None, default: null, doc: The config file.}
    example: {source: 1e+60 is not a finite float32, key: rope_theta}
    cases:
      Argument:
        fix:
          key: "an argument of {kernel}"
        help: Pass a smaller number, or declare the parameter as a `double` and pass a `numpy.float64`.
        fields: {kernel: str}
        example: {kernel: scale, source: 1e+60 does not fit a float32}
  UnsupportedDType:
    code: FB0206
    parents: CheckpointError
    doc: The loader has no such storage type.
    message: "the storage type {dtype} is not supported"
    help: Use a BF16, F16 or F32 checkpoint, or one in a supported quantized format.
    fields: {dtype: str}
    example: {dtype: C64}
    cases:
      InElements:
        fix:
          dtype: "{stored} in elements of {element}"
        help: Name BF16, F16 or F32 as the type, and give a buffer whose elements have that type's size.
        fields: {stored: str, element: str}
        example: {stored: F16, element: float32}
      InGguf:
        message: "tensor {name} in {path} has the type {dtype}, which is not one of {supported}"
        help: Use another quantization of this model, such as Q4_K_M.
        fields: {name: str, path: str, supported: str}
        example: {dtype: IQ2_XXS, name: blk.0.attn_q.weight, path: models/model.gguf, supported: "F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4"}
  InvalidTensorConversion:
    code: FB0207
    parents: CheckpointError
    doc: A cast on the device is given buffers of unequal length.
    message: "cannot cast {input} elements into a buffer of {output}"
    help: Give the output as many elements as the input.
    fields: {input: int, output: int}
    example: {input: 4096, output: 2048}
  DuplicateTensor:
    code: FB0208
    parents: CheckpointError
    doc: A tensor's name appears twice, in one file or across shards.
    message: "tensor {name} appears twice in the checkpoint"
    help: Remove shards that belong to another checkpoint from the folder, or download it again.
    fields: {name: str}
    example: {name: model.norm.weight}
  MissingTensor:
    code: FB0209
    parents: CheckpointError
    doc: A tensor that the model needs is absent.
    message: "the checkpoint has no tensor {name}"
    help: Check that every shard is there, and that the config belongs to these weights.
    fields: {name: str}
    example: {name: lm_head.weight}
  DTypeMismatch:
    code: FB0210
    parents: CheckpointError
    doc: A tensor has the wrong storage type for its role, or for a read on the host.
    message: "tensor {name} must be stored as {expected}"
    help: Check that the config's quantization settings describe these weights.
    fields: {name: str, expected: str}
    example: {name: model.layers.0.mlp.up_proj.weight, expected: U32}
  CheckpointNotFound:
    code: FB0211
    parents: CheckpointError
    doc: There is no checkpoint at that path, or under that name on the hub.
    message: "no checkpoint at {path}: {reason}"
    help: Give a folder that holds config.json and safetensors files, a GGUF file, or a hub name such as `owner/model`.
    fields:
      path: {type: str | Path, doc: The path or hub name.}
      reason: {type: str, default: it does not exist}
    bases: [FileNotFoundError]
    exit: 66
    http: 404
    example: {path: models/absent, reason: "there is no such folder, and hub names are owner/model"}
    cases:
      NotName:
        message: a model is a folder, a GGUF file or a Hugging Face name
        example: {path: None}
      NoFolder:
        message: there is no such folder, and hub names are owner/model
        help: Check the path's spelling and the current folder. For a model on the hub, give its owner too.
      WebAddress:
        message: "this is a web address; give the name, {name}"
        help: Load {name}. A branch, a tag or a commit goes after it, as in `{name}@main`.
        fields: {name: str}
        example: {path: https://huggingface.co/owner/model, name: owner/model}
      NotFolder:
        message: this is a file; give the folder that holds it
        help: The weights need the config.json beside them, so name their folder.
        example: {path: models/llama/model.safetensors}
      OtherFormat:
        message: "{file} is a {kind} file, but only safetensors weights beside a config.json, and GGUF files, are supported"
        help: Use the model's safetensors or GGUF version. To convert PyTorch weights, load them with transformers and call `save_pretrained`.
        fields: {file: str, kind: str}
        example: {path: models/smol, file: model.onnx, kind: ONNX}
      BrokenLink:
        message: "it is a broken link to {target}; a model from the hub's cache must be copied with `cp -RL`"
        help: Copy the folder again with its links followed, or load the model by its hub name.
        fields: {target: str}
        example: {path: models/config.json, target: ../../blobs/5f2a}
      NoConfig:
        message: the folder has no config.json
        help: Check that this is the model's folder, and copy config.json into it from the model's repository.
        example: {path: models/smol}
      ConfigBelow:
        message: "the folder has no config.json, but {inner} has one"
        help: Load {inner} instead.
        fields: {inner: str}
        example: {path: models/smol, inner: models/llama}
      OnlyAdapter:
        message: the folder holds only an adapter; merge it into its base model first
        help: Merge it into the weights with PEFT's `merge_and_unload`, save the result, and load that.
        example: {path: models/smol}
      UnmergedAdapter:
        message: an adapter lies beside the model, and would not be applied
        help: Merge it into the weights with PEFT's `merge_and_unload`, and load the result. To run the base model alone, put it in a folder without the adapter.
        example: {path: models/llama}
      NoWeights:
        message: the folder has no .safetensors file
        help: Download the model's .safetensors files into the folder.
        example: {path: models/llama}
      ListedShard:
        message: "it is missing, though {index} lists it"
        help: Download that file into the folder, with any other that {index} lists.
        fields: {index: str}
        example: {path: models/llama3-rope/model-00002-of-00003.safetensors, index: model.safetensors.index.json}
      Module:
        message: "it is missing or empty, though the folder has {other}"
        help: Copy the model's whole folder again, with the folders inside it. These two files say how a vector is made.
        fields: {other: str}
        example: {path: models/bert/1_Pooling/config.json, other: modules.json}
      NumberedShard:
        message: "this shard is missing, though {present} of {total} is here"
        help: Download all {total} shards into one folder.
        fields: {present: int, total: int}
        example: {path: models/llama3-rope/model-00002-of-00003.safetensors, present: 3, total: 3}
      NotOnHub:
        message: there is no such folder, and the hub has no such model, or it is private
        help: Check the spelling. For a private model, run `hf auth login` or set HF_TOKEN.
        example: {path: owner/absent}
      NoConfigOnHub:
        message: the repository has no config.json there, and no GGUF file
        help: Check that the repository holds a model. If that lies in a subfolder, add it to the name, as in `owner/model:folder`.
        example: {path: owner/model}
      NoWeightsOnHub:
        message: the repository lacks its weights; .bin files are not supported, only safetensors and GGUF
        help: Look for a safetensors or GGUF version of the model, or load it with transformers and call `save_pretrained`.
        example: {path: owner/model}
      NoRevision:
        message: the repository has no such branch, tag or commit
        help: Check the part after the `@` against the repository's branches and tags, or leave it out to get `main`.
        example: {path: owner/model@v2}
      ChooseGguf:
        message: "name one of its GGUF files: {files}"
        help: Give the path of the file. On the hub, add its name or quantization, as in `owner/model:Q4_K_M`.
        fields: {files: str}
        example: {path: models/smol, files: model.gguf}
      MissingSplit:
        message: "this part of a split model is missing; {present} of {total} are here"
        help: Download all the parts into one folder.
        fields: {present: int, total: int}
        example: {path: models/model-00002-of-00002.gguf, present: 1, total: 2}
  InvalidGguf:
    code: FB0230
    parents: CheckpointError
    doc: A GGUF file is damaged, is past a limit, or holds no model.
    message: "cannot read {path} as a GGUF model: {reason}"
    help: Download the file again, or convert the model again with a current llama.cpp.
    fields: {path: str | Path, reason: str}
    example: {path: models/model.gguf, reason: "it starts with b'<!DO', not with GGUF"}
    cases:
      Start:
        message: "it starts with {start}, not with GGUF"
        help: The download may have saved a web page or an error in the model's place. Download the file again, or load it by its hub name.
        fields: {start: str}
        example: {start: b'<!DO'}
      Version:
        message: "its version reads as {version}, but only little-endian files of versions 2 and 3 are supported"
        help: Use a newer GGUF file of this model, or convert it again with a current llama.cpp.
        fields: {version: int}
        example: {version: 1}
      TooLarge:
        message: "its header claims {count:,} {things}; the limit is {limit:,}"
        fields: {count: int, things: str, limit: int}
        example: {count: 1099511627776, things: tensors, limit: 65536}
      RepeatedKey:
        message: "its header has the key {key} twice"
        fields: {key: str}
        example: {key: general.name}
      RepeatedToken:
        message: "its vocabulary has {token!r} as both {first} and {second}"
        fields: {token: str, first: int, second: int}
        example: {token: a, first: 0, second: 2}
      NotText:
        message: "the text at byte {offset:,} is not UTF-8"
        fields: {offset: int}
        example: {offset: 32}
      ValueType:
        message: "{key} holds values of type {kind}, which are neither numbers nor text"
        fields: {key: str, kind: int}
        example: {key: general.name, kind: 99}
      Shape:
        message: "tensor {name} has the shape {shape}, which does not make whole blocks of {dtype}"
        fields: {name: str, shape: "tuple[int, ...]", dtype: str}
        example: {name: blk.0.attn_q.weight, shape: [128, 128], dtype: Q4_K}
      Offset:
        message: "tensor {name} starts at {offset:,}, not after the one before it, at {expected:,}"
        fields: {name: str, offset: int, expected: int}
        example: {name: blk.0.attn_v.bias, offset: 39200, expected: 48384}
      Heads:
        message: "tensor {name} has the shape {shape}, which does not fit the heads or experts in the header"
        fields: {name: str, shape: "tuple[int, ...]"}
        example: {name: blk.0.attn_q.weight, shape: [100, 128]}
      Split:
        message: "it is part {number} of {total}, which its name does not say"
        help: Keep all the parts in one folder, under their names, such as `model-00001-of-00002.gguf`.
        fields: {number: int, total: int}
        example: {number: 1, total: 2}
      NotModel:
        message: "its kind is {kind!r}"
        help: Give the model's own file. Merge an adapter into its model first.
        fields: {kind: str}
        example: {kind: adapter}
  UnsupportedTokenizer:
    code: FB0231
    parents: CheckpointError
    doc: A GGUF file names a kind of tokenizer that the runtime cannot build.
    message: "the tokenizer in {path} is not supported: {key} is {value!r}, not one of {known}"
    help: Use the model's safetensors version, which has a tokenizer.json. An old file may only need converting again.
    fields: {path: str | Path, key: str, value: str, known: str}
    example: {path: smol.gguf, key: tokenizer.ggml.model, value: bert, known: "gpt2, llama, gemma4"}
  DamagedTensor:
    code: FB0232
    parents: CheckpointError
    doc: A quantized tensor holds values that its format does not allow.
    message: "tensor {name} in {path} is damaged: {reason}"
    help: Download the checkpoint again, or quantize the model again.
    fields: {name: str, path: str | Path, reason: str}
    example: {name: model.layers.0.mlp.up_proj.weight, path: models/fp8-modelopt/model.safetensors, reason: it holds NaN}
    cases:
      NotNumber: it holds NaN
      Groups:
        message: "it does not deal the columns into groups of {group}"
        fields: {group: int}
        example: {name: model.layers.0.mlp.up_proj.g_idx, path: models/gptq-act-order/model.safetensors, group: 32}
  TruncatedCheckpoint:
    code: FB0212
    parents: CheckpointError
    doc: A file ends before the last byte that its header promises.
    message: "{path} is cut short: {missing:,} bytes are missing"
    help: Delete the file and download it again.
    fields:
      path: str | Path
      missing: {type: int, doc: How many bytes are missing from its end.}
    example: {path: model/model-00002-of-00003.safetensors, missing: 1048576}
  UnusedTensor:
    code: FB0213
    parents: CheckpointError
    doc: The checkpoint holds a weight that the model, as its config describes it, would ignore.
    message: "the checkpoint has tensor {name}, but its config gives it no part in the model"
    help: Check that the config belongs to these weights, above all its layer count and bias flags.
    fields: {name: str}
    example: {name: model.layers.0.self_attn.q_proj.bias}
  MissingTokenizer:
    code: FB0214
    parents: CheckpointError
    doc: Text was given or asked for, but the checkpoint has no tokenizer.
    message: "{path} has no tokenizer.json, so only token ids can be given to `generate`"
    help: Copy tokenizer.json from the model's repository. If it has only tokenizer.model, load that with transformers and call `save_pretrained`. A GGUF file must be converted again, with its tokenizer.
    fields: {path: str | Path}
    exit: 66
    http: 400
    example: {path: models/smol}
  MissingChatTemplate:
    code: FB0215
    parents: CheckpointError
    doc: A conversation was given to a model that has no chat template, as most base models do not.
    message: "{path} has no chat template"
    help: Give the prompt as plain text, with `--raw` or `generate`, or use the model's instruct version.
    fields: {path: str | Path}
    http: 400
    example: {path: models/smol}
  HubAccessDenied:
    code: FB0216
    parents: CheckpointError
    doc: The Hugging Face hub refuses to serve a model, usually because it is gated.
    message: "the hub denies access to {name}"
    help: Check the name. If the model is gated, accept the terms on its page, then run `hf auth login` or set HF_TOKEN.
    fields: {name: str}
    exit: 77
    example: {name: meta-llama/Llama-3.2-1B}
  HubUnreachable:
    code: FB0217
    parents: CheckpointError
    doc: A model is not in the local cache, and the Hugging Face hub cannot be reached.
    message: "{name} is not cached, and the hub cannot be reached: {reason}"
    help: Check the network and that HF_HUB_OFFLINE is unset, or give a local folder.
    fields: {name: str, reason: str}
    retryable: true
    exit: 69
    http: 503
    example: {name: owner/never-cached, reason: offline mode is enabled}
    cases:
      Offline:
        message: offline mode is enabled
        help: Unset HF_HUB_OFFLINE to download it once, or give a local folder.
  OutputExists:
    code: FB0218
    parents: CheckpointError
    doc: The place for a new checkpoint or file already holds something. Nothing is ever overwritten.
    message: "{path} already exists and is not an empty folder"
    help: Choose another folder, or remove this one yourself.
    fields: {path: str | Path}
    bases: [FileExistsError]
    exit: 73
    example: {path: models/smol-4bit}
    cases:
      File:
        message: "{path} already exists"
        help: Choose another name, or remove this file yourself.
        fix: {}
        example: {path: vectors.npy}
  CheckpointChanged:
    code: FB0219
    parents: CheckpointError
    doc: A checkpoint's file was replaced, edited, added or removed while the model loaded, or before a new worker loaded it again.
    message: "{path} has changed since the model began to load"
    help: Put the file back, or load the model again. Write a new version to a folder of its own.
    fields: {path: str | Path}
    example: {path: model/model.safetensors}
  InvalidValue:
    code: FB0233
    parents: CheckpointError
    doc: A key of a config, an index or a GGUF header is missing, or has a value that it cannot take. The runtime raises it as the source of a ModelError.
    message: "{key} must be {expected}, but is {found}"
    help: Correct {key} in that file. The model's published files show what it should be.
    fields: {key: str, found: str, expected: str}
    bases: [ValueError]
    example: {key: hidden_size, found: "'576'", expected: a whole number of at least 1}
    cases:
      Whole:
        fix: {expected: "a whole number of at least {least}"}
        fields: {least: int}
        example: {least: 1}
      Range:
        fix: {expected: "a whole number of at least {least} and at most {most}"}
        fields: {least: int, most: int}
        example: {key: num_hidden_layers, found: "100000", least: 1, most: 4096}
      Number:
        fix: {expected: a number}
        example: {key: rms_norm_eps, found: "'1e-5'"}
      Positive:
        fix: {expected: above zero}
        example: {key: rope_parameters.rope_theta, found: "0"}
      Above:
        fix: {expected: "above {least}"}
        fields: {least: int}
        example: {key: rope_parameters.rope_theta, found: "0.5", least: 1}
      AtLeast:
        fix: {expected: "at least {other}"}
        help: Correct {key} or {other} in that file. The model's published config shows what they should be.
        fields: {other: str}
        example: {key: rope_parameters.high_freq_factor, found: "1", other: low_freq_factor}
      Share:
        fix: {expected: "a share of at most 1 that leaves RoPE two or more of a head's values"}
        example: {key: rope_parameters.partial_rotary_factor, found: "2"}
      Flag:
        fix: {expected: true or false}
        help: Write `true` or `false` for {key} in that file, without quotes.
        example: {key: tie_word_embeddings, found: "'true'"}
      Text:
        fix: {expected: text}
        example: {key: hidden_act, found: "['silu']"}
      Object:
        fix: {expected: an object}
        example: {key: rope_parameters, found: "'yarn'"}
      List:
        fix: {expected: "a list of {kind}"}
        fields: {kind: str}
        example: {key: layer_types, found: "[0, 1]", kind: str}
      Length:
        fix: {expected: "a list of {count} values"}
        fields: {count: int}
        example: {key: layer_types, found: "['full_attention', 'full_attention', 'full_attention', 'full_attention', 'full_attention']", count: 2}
      PositiveList:
        fix: {expected: "a list of {count} numbers above zero"}
        fields: {count: int}
        example: {key: rope_parameters.short_factor, found: "[1.0]", count: 16}
      Bounds:
        fix: {expected: "two numbers from zero up, the lower first"}
        example: {key: time_step_limit, found: "[1, 0]"}
      Multiple:
        fix: {expected: "a multiple of {other}"}
        fields: {other: str}
        example: {key: hidden_size, found: "64", other: num_attention_heads}
      PromptName:
        fix: {expected: the name of one of the prompts}
        example: {key: default_prompt_name, found: "'passage'"}
      SharedLayers:
        fix: {expected: few enough to leave a layer of each type}
        example: {key: num_kv_shared_layers, found: "100"}
      Version:
        fix: {expected: "{known}"}
        help: This Faultbook reads only version {known}. Use a newer Faultbook, or an older revision of the model.
        fields: {known: int}
        example: {key: response_template.version, found: "2", known: 1}
      WeightMap:
        fix: {expected: "an object that gives each tensor's file"}
        help: Download the index again. If the weights are all in model.safetensors, delete the index.
        example: {key: weight_map, found: "{}"}
      PerLayer:
        fix: {expected: "one {kind}, or one for each layer"}
        help: &reconvert Use another GGUF file of this model, or convert it again with a current llama.cpp.
        fields: {kind: str}
        example: {key: llama.attention.head_count, found: "[4, 4]", kind: int}
      TokenId:
        fix: {expected: the id of a token}
        help: *reconvert
        example: {key: tokenizer.ggml.eos_token_id, found: "'</s>'"}
      SameForLayers:
        fix: {expected: one positive number for all layers of a kind}
        help: &unsupported_shape The runtime cannot run a model of this shape. Use one of the families in the manual.
        example: {key: llama.attention.head_count, found: "[4, 8]"}
      AsForKeys:
        fix: {expected: "{size}, as for keys"}
        help: *unsupported_shape
        fields: {size: int}
        example: {key: llama.attention.value_length, found: "7", size: 32}
  MalformedFile:
    code: FB0234
    parents: CheckpointError
    doc: A file of a checkpoint is not what its name promises, or contradicts itself. The runtime raises it as the source of a ModelError.
    message: "{reason}"
    help: Download the file again. If you made it, save the model again with the safetensors library.
    fields: {reason: str}
    bases: [ValueError]
    example: {reason: "config.json is a pipe, not a file"}
    cases:
      Pipe:
        message: "{file} is a pipe, not a file"
        help: Save what the pipe delivers as an ordinary file of that name.
        fields: &file {file: str}
        example: {file: config.json}
      LfsPointer:
        message: "{file} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder"
        help: That command needs Git LFS installed. Or load the model by its hub name, which needs no clone.
        fields: *file
        example: {file: model.safetensors}
      TooLarge:
        message: "{file} is larger than the limit of {limit:,} bytes"
        help: Check that no other file, such as the weights, was saved under that name.
        fields: {file: str, limit: int}
        example: {file: config.json, limit: 100000000}
      NotJson:
        message: "{file} is not valid JSON: {detail}"
        help: If you edited the file, mend that place; JSON allows no comment, and no comma after a last item. Otherwise download it again.
        fields: {file: str, detail: str}
        example: {file: config.json, detail: "Expecting ':' delimiter: line 1 column 15 (char 14)"}
      NotObject:
        message: "{file} must hold a JSON object"
        help: &restore Replace the file with the model's published one.
        fields: *file
        example: {file: config.json}
      TooDeep:
        message: "the JSON nests deeper than the limit of {limit} levels"
        help: *restore
        fields: {limit: int}
        example: {limit: 64}
      RepeatedKey:
        message: "{key} appears twice, with different values"
        help: Edit the file, and keep only the {key} that you mean.
        fields: {key: str}
        example: {key: rope_theta}
      Zeros:
        message: "{file} starts with zeros, as a download that never finished does"
        help: Delete the file and download it again.
        fields: *file
        example: {file: model.safetensors}
      Gguf:
        message: "{file} seems to be GGUF, not safetensors"
        help: Give the file a name that ends in `.gguf`, and load it by its own path.
        fields: *file
        example: {file: model.safetensors}
      Archive:
        message: "{file} seems to be a PyTorch archive, not safetensors"
        help: Renaming a file does not convert it. Load the model with transformers, and call `save_pretrained`.
        fields: *file
        example: {file: model.safetensors}
      WebPage:
        message: "{file} seems to be a web page, not safetensors"
        help: &by_name The download gave a page about the file, or an error. Load the model by its hub name, or fetch it with `hf download`.
        fields: *file
        example: {file: model.safetensors}
      Text:
        message: "{file} seems to be text, not safetensors: it starts with {start!r}"
        help: *by_name
        fields: {file: str, start: str}
        example: {file: model.safetensors, start: Entry no}
      LongHeader:
        message: "{file} claims a header of {size:,} bytes; the limit is {limit:,}"
        fields: {file: str, size: int, limit: int}
        example: {file: model.safetensors, size: 1099511627776, limit: 100000000}
      RepeatedInHeader:
        message: "the header has the key {key} twice"
        fields: {key: str}
        example: {key: __metadata__}
      Entry:
        message: "the entry of tensor {name} must be an object"
        fields: {name: str}
        example: {name: lm_head.weight}
      EntryType:
        message: "the dtype of tensor {name} must be text, not {found}"
        fields: {name: str, found: str}
        example: {name: lm_head.weight, found: "32"}
      EntryShape:
        message: "the shape of tensor {name} must be a list of up to {limit} sizes, not {found}"
        fields: {name: str, found: str, limit: int}
        example: {name: lm_head.weight, found: "[-1]", limit: 32}
      EntryOffsets:
        message: "the data_offsets of tensor {name} must be a start and an end, not {found}"
        fields: {name: str, found: str}
        example: {name: lm_head.weight, found: "[4, 0]"}
      Overlap:
        message: "tensor {name} overlaps the one before it"
        fields: {name: str}
        example: {name: lm_head.weight}
      Gap:
        message: "tensor {name} follows a gap"
        fields: {name: str}
        example: {name: lm_head.weight}
      Surplus:
        message: "{file} has {size:,} bytes after its last tensor"
        help: Delete the file and download it again. A download that is resumed wrongly can add bytes.
        fields: {file: str, size: int}
        example: {file: model.safetensors, size: 4096}
      ShardOutside:
        message: "shard {shard!r} points outside the folder"
        help: The index may name only files within the model's folder. If you did not write it, do not trust this checkpoint.
        fields: {shard: str}
        example: {shard: ../model.safetensors}
      ShardFormat:
        message: "shard {shard!r} is not a safetensors file"
        help: Use the model's safetensors version, or load it with transformers and call `save_pretrained`.
        fields: {shard: str}
        example: {shard: pytorch_model.bin}
      NoQuantization:
        message: "{module} is quantized, but the config has no quantization settings"
        help: Use the config.json that was written with these weights, not that of the dense model.
        fields: {module: str}
        example: {module: model.layers.0.self_attn.q_proj}
      NotFinite:
        message: "tensor {name} holds NaN or infinity"
        help: Such weights cannot be quantized. Download the checkpoint again, or if you trained it, use an earlier one.
        fields: {name: str}
        example: {name: model.layers.0.mlp.up_proj.weight}
      UnknownReplyPart:
        message: "the response template uses {part!r}, which is not known"
        help: Use a newer Faultbook, or remove `response_template` from a copy of the model's tokenizer_config.json.
        fields: {part: str}
        example: {part: toml}
  NumberOutOfRange:
    code: FB0235
    parents: CheckpointError
    doc: A number does not fit the type that must hold it. The runtime raises it as the source of an IntegerConversion, a FloatConversion or an NdarrayShape.
    message: "{reason}"
    help: Use a number that fits. The error that this one causes says where it came from.
    fields: {reason: str}
    bases: [OverflowError, ValueError]
    example: {reason: "hidden_size is 4294967296, too large for a 32-bit integer"}
    cases:
      ConfigInteger:
        message: "{key} is {value}, too large for a 32-bit integer"
        fields: {key: str, value: str}
        example: {key: hidden_size, value: "4294967296"}
      ConfigFloat:
        message: "{key} is {value}, which is not a finite float32"
        fields: {key: str, value: str}
        example: {key: rms_norm_eps, value: 1e+60}
      Integer:
        message: "{value} does not fit a 32-bit integer"
        fields: {value: int}
        example: {value: 2147483648}
      Float:
        message: "{value} does not fit a float32"
        fields: {value: float}
        example: {value: 1.0e+60}
      Bytes:
        message: "{size} bytes do not fit a 64-bit size"
        fields: {size: int}
        example: {size: 18446744073709551616}
      NegativeSize:
        message: "shape {shape} has a negative size"
        fields: {shape: "tuple[int, ...]"}
        example: {shape: [4, -1]}

  # FB03xx: kernels

  CompilationFailed:
    code: FB0301
    parents: KernelError
    doc: NVRTC or the C compiler rejected a source, or its result could not be loaded.
    message: "compilation failed at {location}: {message}"
    help: If the source is yours, mend what the log names. Otherwise run `faultbook-llm doctor` to check the compiler.
    fields:
      message: {type: str, doc: What failed and the compiler's log.}
    location: true
    example: {message: 'gemv.cu(12): error: identifier "row" is undefined'}
    cases:
      Rejected:
        fix:
          message: "{compiler} rejected {name}:\n{log}\n"
        fields: {compiler: str, name: str, log: str}
        example: {compiler: NVRTC, name: kernel, log: "kernel(1): error: identifier \"row\" is undefined\n  extern \"C\" __global__ void fill(float* x) { x[row] = 0; }\n                                                ^\n\n1 error detected in the compilation of \"kernel\"."}
      RejectedSilently:
        fix:
          message: "{compiler} rejected {name}:\nexit status {status}\n"
        help: The compiler gave no reason, so it may have run out of memory or disk space. Check those, or set CC to another compiler.
        fields: {compiler: str, name: str, status: int}
        example: {compiler: ./cc, name: pool.c, status: 4}
      HeaderOutside:
        fix:
          message: "header name {header!r} points outside the build"
        help: Give each header a relative name with no `..` in it.
        fields: {header: str}
        example: {header: ../kernel.h}
      CannotBuild:
        fix:
          message: "cannot build {name}: {detail}"
        help: Check that the temporary folder (TMPDIR) can be written to and has room, and run `faultbook-llm doctor` to check the compiler.
        fields: {name: str, detail: str}
        example: {name: pool.c, detail: "[Errno 2] No such file or directory: '/tmp/faultbook-build/library.so'"}
      CannotLoad:
        fix:
          message: "cannot load {name}: {detail}"
        help: Check that CC builds for this machine, and that the temporary folder (TMPDIR) and the cache are not mounted `noexec`.
        fields: {name: str, detail: str}
        example: {name: pool.c, detail: "/tmp/faultbook-build/library.so: file too short"}
      DriverTooOld:
        fix:
          message: "the driver serves CUDA {driver} and cannot read the PTX that NVRTC {nvrtc} made for {name} ({detail}). Update the driver, or run `pip install 'cuda-toolkit[nvrtc]=={driver}.*'`"
        help: Either step makes the two match. Until then, pass `--device cpu`.
        fields: {name: str, driver: str, nvrtc: str, detail: str}
        example: {name: examples.cu, driver: "13.9", nvrtc: "13.5", detail: cuModuleLoadData failed with CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)}
  ExecutionFailed:
    code: FB0302
    parents: KernelError
    doc: A kernel launch failed.
    message: "{message} at {location}"
    help: Check the arguments against the kernel's parameters. If the kernel is not yours, run `faultbook-llm doctor`.
    fields:
      message: {type: str, doc: The kernel's name and what went wrong.}
    location: true
    example: {message: "kernel gemv failed: cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE (1)"}
    cases:
      OtherDevice:
        fix:
          message: "{kernel} was given {buffer}, from another device"
        help: Copy the data into a buffer of the kernel's own device, with `copy_from`.
        fields: {kernel: str, buffer: str}
        example: {kernel: scale, buffer: "<Buffer float32[4] on cpu>"}
      NotAnArgument:
        fix:
          message: "{kernel} was given a {kind}, but a kernel takes only buffers, numbers, None and tuples of them"
        help: Pass a number as it is, and put an array or a text in a buffer first, with `device.upload`.
        fields: {kernel: str, kind: str}
        example: {kernel: scale, kind: str}
      StructSize:
        fix:
          message: "{kernel} takes a struct of {expected} bytes, but the arguments make {actual}"
        help: Pass one value for each member of the struct, in its order. A Python int or float takes 4 bytes, and a buffer 8.
        fields: {kernel: str, expected: int, actual: int}
        example: {kernel: scale, expected: 16, actual: 8}
      ArgumentCount:
        fix:
          message: "{kernel} takes {expected} arguments, not {actual}"
        help: Pass one argument for each parameter of {kernel}, in its order.
        fields: {kernel: str, expected: int, actual: int}
        example: {kernel: scale, expected: 3, actual: 1}
      ArgumentType:
        fix:
          message: "argument {position} of {kernel} is declared as {expected}, but got {actual}"
        help: Pass a value of the declared type. A Python int or float takes 4 bytes; for another size, pass a NumPy scalar.
        fields: {kernel: str, position: int, expected: str, actual: str}
        example: {kernel: scale, position: 2, expected: float (4 bytes), actual: integer (4 bytes)}
      MemberType:
        fix:
          message: "the struct of {kernel} has no 32-bit {kind} at byte {offset}, but got a Python number of that type"
        help: Write 2.0 for a float and 2 for an int. For a member of any other type, pass a NumPy scalar.
        fields: {kernel: str, kind: str, offset: int}
        example: {kernel: scale, kind: integer, offset: 8}
  CudaKernelRegInfoNotFound:
    code: FB0303
    parents: KernelError
    feature: cuda
    doc: The registry has no record of the function's register use, from which launch limits come.
    message: "no register-use record for {func_name} in module {module}, at {location}"
    help: Check the function's name. Only `__global__` functions have a record, and C++ names are mangled unless declared `extern "C"`.
    fields: {module: str, func_name: str}
    location: true
    example: {module: gemv, func_name: gemv_bf16}
  CudaKernelMetaNotFound:
    code: FB0304
    parents: KernelError
    feature: cuda
    doc: The registry has no build of the function for this compute capability.
    message: "no build of {func_name} in module {module} for sm_{cap}, at {location}"
    help: Ask about a CUDA module and a capability that the installed NVRTC can compile for, such as 80 or 90.
    fields:
      module: str
      func_name: str
      cap: {type: int, doc: The compute capability; 8.9 is 89.}
    location: true
    example: {module: gemv, func_name: gemv_bf16, cap: 61}
  LaunchConfigError:
    code: FB0305
    parents: KernelError
    doc: A grid, block, register or shared-memory demand exceeds the device's limits. Checked before the launch.
    message: "invalid launch at {location}: {msg}"
    help: Launch with a smaller grid or block, or with less shared memory.
    fields: {msg: str}
    location: true
    example: {msg: "scale has grid 0, but sizes are whole numbers from 1, in up to three dimensions"}
    cases:
      NotSize:
        fix:
          msg: "{kernel} has {what} {value}, but sizes are whole numbers from 1, in up to three dimensions"
        help: Pass the {what} as a whole number, or as a tuple of up to three. If there is nothing to do, skip the launch.
        fields: {kernel: str, what: str, value: str}
        example: {kernel: scale, what: grid, value: "0"}
      SharedNotSize:
        fix:
          msg: "{kernel} has shared memory {value}, but sizes are whole numbers from 0"
        help: Pass the shared memory as a number of bytes, or leave it out.
        fields: {kernel: str, value: str}
        example: {kernel: scale, value: "-1"}
      NotForCpu:
        fix:
          msg: "{kernel} is a CPU kernel, which takes a grid of fewer than 2^31 tasks, no block and no shared memory"
        help: On the CPU, pass only a grid, as the number of tasks.
        fields: {kernel: str}
        example: {kernel: scale}
      Dimensions:
        fix:
          msg: "{kernel} asks for {what} {size}, but the device allows {limit}"
        help: Keep each dimension of the {what} within {limit}, and let a thread do more of the work.
        fields: {kernel: str, what: str, size: "tuple[int, ...]", limit: "tuple[int, ...]"}
        example: {kernel: scale, what: block, size: [2048, 1, 1], limit: [1024, 1024, 64]}
      Threads:
        fix:
          msg: "{kernel} asks for {threads} threads in a block, but the device allows {limit}"
        help: Use blocks of at most {limit} threads, and more of them.
        fields: {kernel: str, threads: int, limit: int}
        example: {kernel: scale, threads: 2048, limit: 1024}
      LaunchBounds:
        fix:
          msg: "{kernel} asks for {threads} threads in a block, but its launch bounds allow {limit}"
        help: Use blocks of at most {limit} threads, or raise the kernel's `__launch_bounds__`.
        fields: {kernel: str, threads: int, limit: int}
        example: {kernel: reverse, threads: 65, limit: 64}
      Registers:
        fix:
          msg: "{kernel} asks for {registers} registers ({each} for each of {threads} threads), but a block has {limit}"
        help: Use fewer threads in a block, or give the kernel `__launch_bounds__({threads})` so that it is compiled to fit.
        fields: {kernel: str, registers: int, each: int, threads: int, limit: int}
        example: {kernel: hoard, registers: 131072, each: 128, threads: 1024, limit: 65536}
      SharedMemory:
        fix:
          msg: "{kernel} asks for {size} bytes of shared memory, but a block has {limit}"
        help: Ask for less shared memory, for example with smaller tiles. The kernel's own `__shared__` arrays count too.
        fields: {kernel: str, size: int, limit: int}
        example: {kernel: scale, size: 1048576, limit: 232448}
  LoadFunction:
    code: FB0306
    parents: KernelError
    doc: A module lacks an entry point, from a stale cache or because host and kernel are out of step.
    message: "cannot load {name} from module {module}: {source}"
    help: Check the entry point's name against the source. If the kernel is one of Faultbook's own, reinstall Faultbook.
    fields:
      name: {type: str, doc: The entry point.}
      module: str
    source: [DriverError, Exception]
    example:
      name: gemv_bf61
      module: gemv
      source: {op: cuModuleGetFunction, status: 500}
    cases:
      NoKernel:
        message: "cannot load {name} from module {module}: no KERNEL in the source has that name"
        help: Check the name, and that the source declares the function with `KERNEL`.
        example: {name: scael, module: examples.c}

  # FB04xx: operations

  InvalidLinearWeight:
    code: FB0401
    parents: OperationError
    doc: A dense weight is not [out, in].
    message: "weight {name} must have shape {expected}, but has {actual}"
    help: Check that the config belongs to these weights.
    fields:
      name: str
      expected: "tuple[int, ...]"
      actual: "tuple[int, ...]"
    example: {name: lm_head.weight, expected: [49152, 576], actual: [576, 49152]}
  InvalidQuantizedTensor:
    code: FB0402
    parents: OperationError
    doc: Packed codes, scales or biases have the wrong shape.
    message: "quantized tensor {name} must have shape {expected}, but has {actual}"
    help: Check that the config's bits and group size describe these weights.
    fields:
      name: str
      expected: "tuple[int, ...]"
      actual: "tuple[int, ...]"
    example: {name: lm_head.scales, expected: [49152, 9], actual: [49152, 18]}
  InvalidMatrixIndex:
    code: FB0403
    number: 3
    parents: OperationError
    doc: An expert index is outside its bank.
    message: "expert {index} is outside a bank of {matrices}, numbered from 0"
    help: Check the expert count in the model's config against its weights.
    fields: {index: int, matrices: int}
    bases: [IndexError]
    example: {index: 8, matrices: 8}
  InvalidQuantizedGemv:
    code: FB0404
    parents: OperationError
    doc: The bits, group size or dimensions of a quantized product are unusable.
    message: "cannot run the quantized product: {reason}"
    help: Quantize the model again with supported bits and a group size that divides its rows.
    fields: {reason: str}
    example: {reason: "quantization has 7 bits, not one of (2, 3, 4, 5, 6, 8)"}
    cases:
      Bits:
        message: "{name} has {bits} bits, not one of {supported}"
        help: Use a version of the model whose bits are one of {supported}, or make one from the dense model with `faultbook-llm quantize`.
        fields: {name: str, bits: int, supported: "tuple[int, ...]"}
        example: {name: quantization, bits: 7, supported: [2, 3, 4, 5, 6, 8]}
      GroupSize:
        message: "{name} has groups of {group}, not {supported}"
        help: Use a version of the model whose group size is one of {supported}, or make one from the dense model with `faultbook-llm quantize`.
        fields: {name: str, group: int, supported: "tuple[int, ...]"}
        example: {name: quantization, group: 48, supported: [16, 32, 64, 128]}
      PartialGroup:
        message: "{name} has {columns} columns, not groups of {group}"
        help: Check that the config's group size describes these weights, or quantize the dense model with one that divides {columns}.
        fields: {name: str, columns: int, group: int}
        example: {name: model.layers.0.mlp.up_proj, columns: 96, group: 64}
      NothingToPack:
        message: "no matrix has rows that make groups of {group}"
        help: Choose a smaller `--group-size`. If none divides the model's widths, use the model unquantized.
        fields: {group: int}
        example: {group: 64}
  QuantizedGemvLengthMismatch:
    code: FB0405
    parents: OperationError
    doc: An operand is shorter than the planned shape needs.
    message: "operand {operand} needs {expected} elements, but has {actual}"
    help: Give {operand} at least {expected} elements.
    fields: {operand: str, expected: int, actual: int}
    example: {operand: scales, expected: 4608, actual: 2304}
  InvalidNvFp4:
    code: FB0406
    parents: OperationError
    doc: A matrix breaks NVFP4's 16-value block layout, or lacks its scales.
    message: "invalid NVFP4 matrix: {reason}"
    help: Download the checkpoint again, or make one with `faultbook-llm quantize --format nvfp4`.
    fields: {reason: str}
    example: {reason: "model.layers.0.mlp.up_proj has 72 columns, which do not make blocks of 16"}
    cases:
      PartialBlock:
        message: "{name} has {columns} columns, which do not make blocks of 16"
        help: Check that the config belongs to these weights. NVFP4 cannot hold a matrix of that width.
        fields: {name: str, columns: int}
        example: {name: model.layers.0.mlp.up_proj, columns: 72}
      OtherLayout:
        message: "{path} asks for other than 4 bits in blocks of 16"
        help: Check that the config belongs to these weights, or pack the dense model with `faultbook-llm quantize --format nvfp4`.
        fields: {path: str}
        example: {path: models/nvfp4-mlx/config.json}
      NoScales:
        message: "{name} lacks its scales, {scales}"
        fields: {name: str, scales: str}
        example: {name: model.layers.0.mlp.up_proj, scales: model.layers.0.mlp.up_proj.weight_scale}
      BadScale:
        message: "{name} has a negative or NaN scale"
        fields: {name: str}
        example: {name: model.layers.0.mlp.up_proj}
      BadGlobalScale:
        message: "{name} has global scale {value}"
        fields: {name: str, value: float}
        example: {name: model.layers.0.mlp.up_proj, value: 0.0}
      NothingToPack:
        message: "no matrix has rows that make groups of {group}"
        help: NVFP4 needs widths that are multiples of {group}, so use this model unquantized.
        fields: {group: int}
        example: {group: 16}
  InvalidDecoderKernel:
    code: FB0407
    parents: OperationError
    doc: A norm or rotary operation has an impossible geometry or epsilon.
    message: "invalid decoder operation: {reason}"
    help: Check the head size and the norm's epsilon in the model's config.
    fields: {reason: str}
    example: {reason: "RoPE turns pairs, but the head size is 63"}
    cases:
      OddHeadSize:
        message: "RoPE turns pairs, but the head size is {size}"
        help: Check `head_dim`, or else `hidden_size` and `num_attention_heads`, against the model's published config.
        fields: {size: int}
        example: {size: 63}
      Epsilon:
        message: "a norm's epsilon must be above zero, but is {epsilon}"
        help: Check `rms_norm_eps` against the model's published config.
        fields: {epsilon: float}
        example: {epsilon: 0.0}
      NormWidth:
        message: "a norm has {weights} weights for {columns} columns"
        help: Check that the config belongs to these weights.
        fields: {weights: int, columns: int}
        example: {weights: 128, columns: 64}
  InvalidVisionKernel:
    code: FB0408
    parents: OperationError
    doc: An image, patch grid or image span does not fit the operation.
    message: "invalid image input: {reason}"
    help: Check the `vision_config` in config.json against the model's published one.
    fields: {reason: str}
    http: 400
    example: {reason: "the number of pictures is 1, but the prompt has room for 2"}
    cases:
      PictureCount:
        message: "the number of pictures is {pictures}, but the prompt has room for {places}"
        help: In a plain prompt, write the model's placeholder once for each picture (`<image>`, `<start_of_image>`, `<|image|>` or `<|image_pad|>`). In a conversation, give each picture as a part of a message.
        fields: {pictures: int, places: int}
        example: {pictures: 1, places: 2}
      ImageTokens:
        message: "the prompt has {tokens} image tokens, but its {tiles} tiles need a run of {run} each"
        help: Write one placeholder for each picture, and pass the pictures with the prompt. The runtime writes the image tokens.
        fields: {tokens: int, tiles: int, run: int}
        example: {tokens: 1, tiles: 0, run: 49}
      OtherTiles:
        message: "the processor makes tiles of {side} pixels and {tokens} tokens, but the tower's have {tower_side} and {tower_tokens}"
        help: Copy config.json, preprocessor_config.json and processor_config.json from one and the same model.
        fields: {side: int, tokens: int, tower_side: int, tower_tokens: int}
        example: {side: 32, tokens: 4, tower_side: 64, tower_tokens: 4}
      TileShape:
        message: "a tile is {actual}, not {expected}"
        help: This is a fault in Faultbook, unless you call its operations yourself. Please report it.
        fields: {actual: "tuple[int, ...]", expected: "tuple[int, ...]"}
        example: {actual: [3, 8, 8], expected: [3, 64, 64]}
      UnevenHeads:
        message: "a width of {width} does not make {heads} heads"
        fields: {width: int, heads: int}
        example: {width: 64, heads: 5}
      UnevenPatches:
        message: "a side of {side} pixels does not make patches of {patch}"
        fields: {side: int, patch: int}
        example: {side: 64, patch: 7}
      UnevenShuffle:
        message: "a side of {side} patches cannot shuffle by {shuffle}"
        fields: {side: int, shuffle: int}
        example: {side: 8, shuffle: 3}
  InvalidPagedKv:
    code: FB0409
    parents: OperationError
    doc: Pages, block tables, heads or positions disagree.
    message: "invalid paged K/V cache: {reason}"
    help: This is a fault in Faultbook, unless you call its operations yourself. Please report it.
    fields: {reason: str}
    example: {reason: 4 query heads cannot share 3 K/V heads}
    cases:
      UnevenHeads:
        message: "{queries} query heads cannot share {keys} K/V heads"
        help: Check `num_attention_heads` and `num_key_value_heads` against the model's published config. The first must be a multiple of the second.
        fields: {queries: int, keys: int}
        example: {queries: 4, keys: 3}
      UnknownSequence:
        message: "sequence {sequence} is outside a table of {rows}"
        fields: {sequence: int, rows: int}
        example: {sequence: 2, rows: 2}
      TooFewPages:
        message: "{tokens} tokens do not fit {pages} pages and a context of {context}"
        fields: {tokens: int, pages: int, context: int}
        example: {tokens: 17, pages: 1, context: 64}
      UnknownPage:
        number: 4
        message: "page numbers from {lowest} to {highest} do not fit a cache of {pages} pages"
        help: This is a fault in Faultbook, or in the device's memory. Please report it.
        fields: {lowest: int, highest: int, pages: int}
        example: {lowest: 4, highest: 4, pages: 4}
      UnknownLayer:
        message: "the cache has no layer {layer}"
        fields: {layer: int}
        example: {layer: 1}
  InvalidRouter:
    code: FB0410
    parents: OperationError
    doc: The expert count, top-k or router tensors are unusable.
    message: "invalid expert router: {reason}"
    help: Check the expert counts in the model's config against its weights.
    fields: {reason: str}
    example: {reason: "num_local_experts is 4, but num_experts is 8"}
    cases:
      TwoCounts:
        message: "num_local_experts is {local}, but num_experts is {other}"
        help: Remove the one that does not match the weights from config.json.
        fields: {local: int, other: int}
        example: {local: 4, other: 8}
      ExpertCount:
        message: "there are {count} experts, but the router takes 1 to {limit}"
        fields: {count: int, limit: int}
        example: {count: 0, limit: 1024}
      TopK:
        message: "each token is to use {top_k} experts, but there are {count}"
        help: Check `num_experts_per_tok` against the model's published config.
        fields: {top_k: int, count: int}
        example: {top_k: 5, count: 4}
      Groups:
        message: "{top_k} of {count} experts cannot come from the best {top_groups} of {groups} groups. There may be up to {limit} equal groups, of two or more"
        help: Check `n_group` and `topk_group` against the model's published config.
        fields: {top_k: int, count: int, top_groups: int, groups: int, limit: int}
        example: {top_k: 3, count: 12, top_groups: 2, groups: 5, limit: 32}
      OtherBank:
        message: "the router picks among {count} experts, not {matrices}"
        fields: {count: int, matrices: int}
        example: {count: 4, matrices: 8}
  InvalidSampling:
    code: FB0411
    parents: OperationError
    doc: A sampling policy is out of range, or cannot run on the device.
    message: "invalid sampling: {reason}"
    help: Change that setting, or leave it out to get its default.
    fields: {reason: str}
    bases: [ValueError]
    exit: 64
    http: 400
    example: {reason: "expected a Sampling, but got a dict"}
    cases:
      NotSampling:
        message: "expected a Sampling, but got a {kind}"
        help: Pass the settings as `Sampling(temperature=..., max_tokens=...)`.
        fields: {kind: str}
        example: {kind: dict}
      PolicyCount:
        message: "there are {policies} policies for {prompts} prompts"
        help: Pass one `Sampling` for all the prompts, or a list with one for each.
        fields: {policies: int, prompts: int}
        example: {policies: 2, prompts: 3}
      NumberFrom:
        message: "{name} must be a number at least {low:g} and at most {high:g}, not {value}"
        fields: {name: str, value: str, low: float, high: float}
        example: {name: temperature, value: "-1", low: 0, high: 1.0e+30}
      NumberAbove:
        message: "{name} must be a number above {low:g} and at most {high:g}, not {value}"
        fields: {name: str, value: str, low: float, high: float}
        example: {name: top_p, value: "1.5", low: 0, high: 1}
      WholeFrom:
        message: "{name} must be a whole number of at least {low}, not {value}"
        fields: {name: str, value: str, low: int}
        example: {name: max_tokens, value: "0", low: 1}
      WholeBetween:
        message: "{name} must be a whole number from {low} to {high}, not {value}"
        fields: {name: str, value: str, low: int, high: int}
        example: {name: logprobs, value: "1000", low: 0, high: 20}
      LogitBias:
        message: logit_bias must map token ids to numbers
        help: "Give each token's id with its bias, as in `{{42: -100}}`."
      LogitBiasKey:
        message: "logit_bias has the key {key}, which is not a token id"
        help: Look up the token's id with the model's tokenizer, and use that number as the key.
        fields: {key: str}
        example: {key: "'yes'"}
      IgnoreEos:
        message: ignore_eos must be true or false
        help: Give `True` or `False`, without quotation marks.
      PromptLogprobs:
        message: prompt_logprobs must be false, or true together with logprobs
        help: Set `logprobs` too, to 0 if you want only those of the prompt's own tokens.
      Constraints:
        message: give one of json_schema (a dict), regex and grammar (text)
        help: Keep only one of the three. A schema that you have as text must be parsed first, with `json.loads`.
      Stop:
        message: "stop must be up to {count} strings of 1 to {length} characters"
        help: Remove any empty string, and shorten the list or its strings.
        fields: {count: int, length: int}
        example: {count: 64, length: 1024}
      StopTokens:
        message: "stop_token_ids must be a list of up to {count} ids"
        fields: {count: int}
        example: {count: 256}
  InvalidConstraint:
    code: FB0416
    parents: OperationError
    doc: A JSON schema, a regex or a grammar is malformed, uses something that cannot be enforced, or is too complex.
    message: "the output cannot be constrained: {detail}"
    help: Correct or remove the part that it names.
    fields: {detail: {type: str, doc: What llguidance says of it.}}
    example: {detail: 'Unimplemented keys: ["uniqueItems"]'}
    bases: [ValueError]
    exit: 64
    http: 400
    cases:
      LargeNumber:
        fix:
          detail: "the number {number} is past {limit:,}, and would be rounded"
        help: Give that value as a string, or hold the answer to its digits with `regex`.
        fields: {number: str, limit: int}
        example: {number: "1234567890123456789", limit: 9007199254740992}
      Malformed:
        fix:
          detail: "the schema is malformed ({problem})"
        help: Check the schema with a JSON Schema validator. A `$ref` must point within it, as in `#/$defs/Name`.
        fields: {problem: str}
        example: {problem: cities.json}
      TooIntricate:
        fix:
          detail: "one value's schema nests more than {depth} references and alternatives, or has more than {count:,} of them"
        help: Shorten the chain of `$ref`, `allOf` and `anyOf`, or leave `strict` out and set `tool_choice` to "auto".
        fields: {depth: int, count: int}
        example: {depth: 64, count: 4096}
      Keyword:
        fix:
          detail: "`{keyword}` cannot be enforced in this model's format for tool calls"
        help: Remove `{keyword}` from the tool's parameters, and check it when the tool is called.
        fields: {keyword: str}
        example: {keyword: patternProperties}
      ToolGrammar:
        fix:
          detail: "a custom tool's grammar cannot be enforced at `{part}`"
        help: Define each name once, and let no rule lead back to itself. The only directive that is taken is `%import common`.
        fields: {part: str}
        example: {part: "%ignore"}
      DeadEnd:
        fix:
          detail: it reaches a point at which no token may come next
        help: Look for a `$ref` or a rule that leads only to itself, or for parts that contradict each other.
      OneOf:
        fix:
          detail: "`oneOf` cannot be enforced where a value might fit several of its alternatives"
        help: Write `anyOf` instead, or give each alternative a required property with a `const` of its own.
      SeveralObjects:
        fix:
          detail: this model's format for tool calls needs a tool's parameters to be one object, not a choice among several
        help: Make a tool of each alternative, or move the `anyOf` into one property.
  ConstraintTooComplex:
    code: FB0422
    parents: OperationError
    doc: Compiling a constraint, or working out one mask, ended the process that ran it. No other request is affected.
    message: "the constraint nests too deeply, or needs more than {seconds} s of processor time or {mebibytes} MiB"
    help: Simplify it. Long chains of `$ref` or of rules, and thousands of optional parts in a row, are the usual causes.
    fields: {seconds: int, mebibytes: int}
    example: {seconds: 5, mebibytes: 128}
    bases: [ValueError]
    exit: 64
    http: 400
  ConstraintTooLarge:
    code: FB0417
    parents: OperationError
    doc: The schemas or the grammar of one request are past the limit, and are refused without being compiled.
    message: "the schemas or grammar take {size:,} characters, and the limit is {limit:,}"
    help: Shorten them. Descriptions can be left out.
    fields: {size: int, limit: int}
    example: {size: 300000, limit: 262144}
    bases: [ValueError]
    exit: 64
    http: 400
  InvalidTool:
    code: FB0418
    parents: OperationError
    doc: An entry of `tools` is not a function as the OpenAI API spells one.
    message: "tool {number} is not a function with a name of its own and an object of parameters"
    help: Give each tool a `function` with a `name` that no other tool has, and a JSON schema as its `parameters`.
    fields: {number: {type: int, doc: "Its place in the list, from 0."}}
    bases: [ValueError]
    exit: 64
    http: 400
    example: {number: 0}
  UnknownTool:
    code: FB0419
    parents: OperationError
    doc: "`tool_choice` asks for a call, and `tools` has nothing to match it."
    message: "tool_choice is {choice!r}, but there is no such tool"
    help: Add the tool to `tools`, or set `tool_choice` to "auto".
    fields: {choice: str}
    example: {choice: get_weather}
    bases: [ValueError]
    exit: 64
    http: 400
  ToolsNotSupported:
    code: FB0420
    parents: OperationError
    doc: Tools were given, and the model would never see them, or its calls could not be read.
    message: the model's chat template does not show it tools in a form that is known
    help: Use a model whose format for tool calls is in the manual, or ask for structured output instead.
    bases: [ValueError]
    exit: 64
    http: 400
  ToolsNotEnforceable:
    code: FB0421
    parents: OperationError
    doc: Tool calls must be constrained, and only the checkpoint's own `response_template` describes them.
    message: this model's tool calls cannot be held to a schema
    help: Leave out `strict` and `response_format`, and set `tool_choice` to "auto".
    bases: [ValueError]
    exit: 64
    http: 400
  InvalidToken:
    code: FB0412
    parents: OperationError
    doc: A token id, in any parameter, is outside the vocabulary. Checked on the host.
    message: "token id {token} is outside the vocabulary of {vocab} tokens"
    help: Use ids from this model's own tokenizer, which are at least 0 and below {vocab}.
    fields:
      token: int
      vocab: {type: int, doc: The size of the vocabulary.}
    bases: [ValueError]
    http: 400
    example: {token: 50000, vocab: 49152}
  NonFiniteLogits:
    code: FB0413
    parents: OperationError
    doc: The model's output holds NaN or infinity, so no token can be chosen.
    message: "the logits at position {position} are not finite"
    help: Download the checkpoint again, as its weights may be damaged. If they are sound, a value overflowed; try another `--device`.
    fields: {position: int}
    example: {position: 17}
    cases:
      InEmbedding:
        number: 1
        message: "the logits at position {position} are not finite, because the embedding at position {origin} is not"
        fields: {origin: int}
        example: {position: 2, origin: 1}
      InLayer:
        number: 2
        message: "the logits at position {position} are not finite, because layer {layer}'s output at position {origin} is not"
        fields:
          layer: {type: int, doc: "The first layer to give such a value, counted from 0 as in the checkpoint."}
          origin: {type: int, doc: One of the tokens for which it did.}
        example: {position: 2, layer: 1, origin: 2}
      InLayers:
        message: "the logits at position {position} are not finite, because the output of one of layers {first} to {last} at position {origin} is not"
        fields:
          first: {type: int, doc: "The earliest layer that can be at fault, counted from 0 as in the checkpoint."}
          last: {type: int, doc: The latest. The stream is not looked at between these two.}
          origin: {type: int, doc: One of the tokens for which it gave such a value.}
        example: {position: 2, first: 0, last: 1, origin: 2}
      InText:
        message: "the vector or the score of text {position}, counted from 0, is not finite"
        fix: {}
        example: {position: 0}
  InvalidPrompt:
    code: FB0414
    parents: OperationError
    doc: A prompt or a conversation is empty, malformed, or refused by the chat template.
    message: "invalid prompt: {reason}"
    help: Give some text, a list of token ids, or a list of messages that each have a role and a content.
    fields: {reason: str}
    bases: [ValueError]
    http: 400
    example: {reason: it has no tokens}
    cases:
      Empty:
        message: it has no tokens
        help: Give some text, or at least one token id.
      NotTexts:
        message: "a list of texts is wanted, and this is of type {kind}"
        help: Give a list of strings, even for one text. From a table, give one column.
        fields: {kind: str}
        example: {kind: str}
      NotText:
        message: "text {index}, counted from 0, is of type {kind}, and must be a string"
        help: Turn it into a string, or leave it out.
        fields: {index: int, kind: str}
        example: {index: 1, kind: int}
      QueryNotText:
        message: "the query is of type {kind}, and must be a string"
        help: Give one query, and then a list of documents. For several queries, call `rerank` once for each.
        fields: {kind: str}
        example: {kind: list}
      TextNotUnicode:
        message: "text {index}, counted from 0, holds {character}, which is not valid Unicode; is it UTF-8?"
        help: Read the text in the encoding that it was saved in, or convert its file to UTF-8 first, as with `iconv`.
        fields: {index: int, character: str}
        example: {index: 1, character: '"\udce9"'}
      UnknownName:
        message: "the checkpoint has no prompt named {name}, only {known}"
        help: Give one of those names. To use words of your own, put them before each text.
        fields: {name: str, known: str}
        example: {name: "'passage'", known: "query, document"}
      Bytes:
        message: a prompt is text or a list of token ids, not bytes
        help: Decode the bytes first, as with `data.decode()`.
      NotTokens:
        message: "a prompt is text or a list of token ids ({detail})"
        help: Give a string or a list of whole numbers. A list of messages goes to `chat`, and a list of prompts to `generate_batch`.
        fields: {detail: str}
        example: {detail: "'float' object cannot be interpreted as an integer"}
      Unordered:
        message: "a list is wanted, and this is of type {kind}"
        help: Give a list, since the order counts. From a tokenizer's result, give its `input_ids`.
        fields: {kind: str}
        example: {kind: set}
      NotBatch:
        message: generate_batch takes a list of prompts
        help: Put the prompts in a list, or use `generate` for one.
      ImagesNotList:
        message: images must be a list
        help: Put the picture in a list, as in `images=[picture]`.
      NotUnicode:
        message: "it holds {character}, which is not valid Unicode; is it UTF-8?"
        help: Read the text in the encoding that it was saved in, or convert it to UTF-8 first. Text that was cut may end in half an emoji.
        fields: {character: str}
        example: {character: '"\udce9"'}
      TokenizerFails:
        message: "the tokenizer rejects it: {detail}"
        help: Remove the words or characters that the model's vocabulary lacks. If any text fails, the tokenizer.json is at fault.
        fields: {detail: str}
        example: {detail: "WordLevel error: Missing [UNK] token from the vocabulary"}
      Unspellable:
        message: "the tokenizer has no way to spell {spelling!r} as plain text"
        help: Remove {spelling!r} from the text, since the model would take it for a control token.
        fields: {spelling: str}
        example: {spelling: </s>}
      NoMessages:
        message: a conversation is a list of at least one message
        help: 'Pass a list such as `[{{"role": "user", "content": "Hello"}}]`.'
      IncompleteMessage:
        message: "message {number} needs a role and a content"
        help: 'Give it both keys, as in `{{"role": "user", "content": "Hello"}}`. Messages are counted from 0.'
        fields: {number: int}
        example: {number: 0}
      IncompleteCall:
        message: "message {number} has a tool call without a name"
        help: Give `tool_calls` as a list of the `ToolCall`s that a reply gave, or of entries that each have a `function` with a `name` and `arguments`.
        fields: {number: int}
        example: {number: 0}
      TextLeftOut:
        message: "the chat template would leave out the text of message {number}, whose role is {role!r}"
        help: This model has no place for such a message. Move its text into a `user` message, or use another model. A `tool` message must follow the call that it answers.
        fields: {number: int, role: str}
        example: {number: 1, role: tool}
      CallLeftOut:
        message: "the chat template would leave out a tool call of message {number}, whose role is {role!r}"
        help: Use a model that calls tools, or describe the call and its result in the text of ordinary messages.
        fields: {number: int, role: str}
        example: {number: 1, role: assistant}
      UnknownPart:
        message: "message {number} has a part that is neither text nor an image"
        help: Remove that part, or give what it holds as text. The runtime takes no sound, video or other file.
        fields: {number: int}
        example: {number: 0}
      UnreadKey:
        message: "message {number} has `{key}`, which would not reach the model"
        help: Give a past call in `tool_calls`, and a picture as a part of `content`. The runtime takes no sound.
        fields: {number: int, key: str}
        example: {number: 0, key: images}
      TooDeep:
        message: a message is nested too deeply
        help: Flatten the message, and check that it does not contain itself.
      TemplateVariables:
        message: chat_template_kwargs must map names to values
        help: 'Pass a mapping such as `{{"enable_thinking": false}}`.'
      TemplateFails:
        message: "the chat template fails on it: {detail}"
        help: "The model's own template failed. Try one `user` message of plain text, with no tools: if that works, add the rest back to find what it cannot take."
        fields: {detail: str}
        example: {detail: can only concatenate str (not "int") to str}
      TemplateRefuses:
        message: "the chat template refuses it: {detail}"
        help: Those are the words of the model's own template. Change the conversation to suit them, or use another model.
        fields: {detail: str}
        example: {detail: Roles must alternate}
      NothingToContinue:
        message: the chat template leaves out the message that is to go on
        help: End the conversation with an `assistant` message that has text, or leave out `continue_final_message`.
  InvalidImage:
    code: FB0415
    parents: OperationError
    doc: A picture is missing, damaged, of an unknown format, or past the pixel limit.
    message: "cannot use {name} as a picture: {reason}"
    help: Give the path or the bytes of a whole JPEG, PNG, WebP, GIF, BMP or TIFF file of at most 80 million pixels.
    fields:
      name: {type: str, doc: "The file's path, or `image N` for the request's Nth picture."}
      reason: str
    bases: [ValueError]
    http: 400
    example: {name: https://example.com/photo.png, reason: URLs are not fetched; download it first}
    cases:
      Url:
        message: URLs are not fetched; download it first
        help: Download the picture, and pass its path or its bytes.
      Base64:
        message: a string must be a path, and this looks like base64 or a data URL
        help: Pass the picture's bytes, which `base64.b64decode` gives from the text after any comma.
        example: {name: image 1}
      WrongType:
        message: "a {kind} is not a path, bytes or an image"
        help: Pass a path, the bytes of a file, or a Pillow image. `PIL.Image.fromarray` makes one from an array.
        fields: {kind: str}
        example: {name: image 1, kind: ndarray}
      UnknownFormat:
        message: "it is none of {formats}"
        help: Check that it is a picture, and convert it to PNG or JPEG.
        fields: {formats: str}
        example: {name: image 1, formats: "JPEG, PNG, WEBP, GIF, BMP, TIFF"}
      Size:
        message: "it is {width} x {height}, and the limit is 1 to {limit:,} pixels"
        help: Scale a large picture down; the model sees far fewer pixels anyway. One with a side of 0 holds nothing to show.
        fields: {width: int, height: int, limit: int}
        example: {name: image 1, width: 0, height: 8, limit: 80000000}
      FarTooLarge:
        message: "it has more than {limit:,} pixels"
        help: Scale it down first; the model sees far fewer pixels anyway.
        fields: {limit: int}
        example: {name: image 1, limit: 80000000}

  # FB05xx: planning

  UnsupportedGatedActivation:
    code: FB0501
    parents: PlanningError
    doc: The config names an activation that has no kernel.
    message: "the activation {activation!r} is not supported"
    help: Use a model whose MLP is gated by SiLU or GELU.
    fields: {activation: str}
    example: {activation: relu2}
  UnsupportedDecoderLayer:
    code: FB0502
    parents: PlanningError
    doc: The config describes a layer, or a key that changes the maths, that the runtime lacks.
    message: "this model is not supported: {reason}"
    help: Use another model. Do not remove the setting from its config, as the answers would be wrong. `faultbook-llm inspect` lists every obstacle.
    fields: {reason: str}
    example: {reason: "model_type is 'mamba', not one of llama, mistral, mixtral, qwen2, qwen3, qwen3_moe, qwen3_5_text, qwen3_5_moe_text, gemma3_text, gemma4_text, granite, granitemoe, granitemoehybrid, gpt_oss, phi3, smollm3"}
    cases:
      Family:
        message: "model_type is {model_type!r}, not one of {known}"
        help: Use a model of one of those families.
        fields: {model_type: str, known: str}
        example: {model_type: mamba, known: "llama, mistral, mixtral, qwen2, qwen3, qwen3_moe, qwen3_5_text, qwen3_5_moe_text, gemma3_text, gemma4_text, granite, granitemoe, granitemoehybrid, gpt_oss, phi3, smollm3"}
      Architecture:
        message: "the architecture of {path} is {architecture!r}, not one of {known}"
        help: Use a GGUF file of one of those architectures.
        fields: {path: str, architecture: str, known: str}
        example: {path: models/model.gguf, architecture: mamba, known: "llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe, gemma3, gemma4, granite, granitemoe, phi3, smollm3, gpt-oss"}
      Positions:
        message: "position_embedding_type is {kind}, not 'rope' or 'nope'"
        fields: {kind: str}
        example: {kind: "'alibi'"}
      LayerType:
        message: "layer_types has {kind!r}, which this family lacks"
        fields: {kind: str}
        example: {kind: linear_attention}
      Setting:
        message: "{key} = {value} cannot be honoured"
        fields: {key: str, value: str}
        example: {key: attn_logit_softcapping, value: "50.0"}
      RopeKind:
        message: "{key} is {kind!r}, not default, linear, llama3, yarn, longrope or proportional"
        fields: {key: str, kind: str}
        example: {key: rope_scaling.rope_type, kind: dynamic}
      RopeSetting:
        message: "{kind} RoPE cannot honour {key} = {value}"
        fields: {kind: str, key: str, value: str}
        example: {kind: linear, key: rope_scaling.alpha, value: "8"}
  UnsupportedVisionContract:
    code: FB0503
    parents: PlanningError
    doc: A vision tower is present, but the runtime has no complete path for it.
    message: "this model has no usable vision tower: {reason}"
    help: Prompt without an image, or use a Gemma 3, Gemma 4, Qwen3.5 or Idefics3 model, such as HuggingFaceTB/SmolVLM-256M-Instruct.
    fields: {reason: str}
    http: 400
    example: {reason: its config has no vision_config}
    cases:
      NoTower: its config has no vision_config
      Gguf:
        message: a GGUF file holds only the text model, so pictures need the model's folder
        help: Load the folder or the Hugging Face repository that has the model's safetensors files. An `mmproj` file is not read.
      NoProcessor:
        message: it has no preprocessor_config.json, which says how pictures are resized and normalized
        help: Copy that file into the folder from the model that this one was made from.
      Setting:
        message: "{key} is {value}, which pictures do not support here"
        help: Check the key in config.json or the processor's config against the model's published one. Text works as it is.
        fields: {key: str, value: str}
        example: {key: do_pan_and_scan, value: "True"}
      LargeTile:
        message: "it makes {tokens:,} tokens of one tile, and the limit is {limit:,}"
        help: For Gemma 4, lower `max_soft_tokens` in the processor's config. Text works as it is.
        fields: {tokens: int, limit: int}
        example: {tokens: 1500, limit: 1152}
      Family:
        message: "there is no encoder, connector or preprocessing for {model_type}"
        fields: {model_type: str}
        example: {model_type: "'llava'"}
      Channels:
        message: "it takes {channels} channels, and pictures have three"
        fields: {channels: int}
        example: {channels: 4}
      Activation:
        message: "there is no kernel for the activation {activation!r}"
        fields: {activation: str}
        example: {activation: relu2}
      MixedStorage:
        message: "{modules} are not all stored alike"
        fields: {modules: str}
        example: {modules: "model.vision_model.encoder.layers.0.self_attn.q_proj, model.vision_model.encoder.layers.0.self_attn.k_proj, model.vision_model.encoder.layers.0.self_attn.v_proj"}
      SpareTensor:
        message: "tensor {name} would have no part in it"
        fields: {name: str}
        example: {name: model.vision_model.encoder.layers.1.layer_norm1.bias}
  MissingCapability:
    code: FB0504
    parents: PlanningError
    doc: The plan finds no kernel for an operation, storage and geometry.
    message: "no kernel runs {operation} on {storage} ({geometry}); it needs {requirement}"
    help: Use a checkpoint that meets the requirement. `faultbook-llm inspect` lists every obstacle.
    fields: {operation: str, storage: str, geometry: str, requirement: str}
    example: {operation: attention, storage: F16 pages, geometry: 4 heads over 2 K/V heads of 1024, requirement: a head size of at most 512}
    cases:
      Quantization:
        fix:
          operation: matrix products
          storage: "weights with {key} = {value}"
          geometry: any shape
          requirement: dense, FP8, AWQ (GEMM), GPTQ, compressed-tensors, MLX affine, MXFP4 or NVFP4 weights
        help: Use the model in one of those formats. `faultbook-llm quantize` can pack its dense version.
        fields: {key: str, value: str}
        example: {key: quantization_config.bits, value: None}
      MixedExperts:
        fix:
          operation: routed experts
          storage: "{first} and {other}"
          geometry: "both in one bank ({name})"
          requirement: all the experts of a projection stored in one way
        help: Save or quantize the model again, with one type for all the experts.
        fields: {first: str, other: str, name: str}
        example: {first: BF16, other: F32, name: model.layers.0.block_sparse_moe.experts.1.w1}
      AlreadyPacked:
        fix:
          operation: quantizing
          geometry: "{rows} x {columns}"
          requirement: the dense checkpoint that this one was made from
        help: This model is quantized already, and runs as it is. For other bits, quantize its dense version.
        fields: {rows: int, columns: int}
        example: {storage: "affine 8-bit, group 32", rows: 320, columns: 128}
      HeadSize:
        fix:
          operation: attention
          storage: F16 pages
          requirement: "a head size of at most {limit}"
        help: Use a model with smaller heads. If you edited the config, check `head_dim`.
        fields: {limit: int}
        example: {limit: 512}
  UnsupportedEmbeddingSetting:
    code: FB0506
    parents: PlanningError
    doc: An embedder or a cross-encoder is saved with a module or a setting that the runtime lacks.
    message: "this model is not supported: {name} is {value}"
    help: Use a model that pools by the mean, the first token or the last, or a cross-encoder with one score. Do not remove the setting, as the results would be wrong.
    fields: {name: str, value: str}
    example: {name: pooling_mode, value: max}
    cases:
      Modules:
        message: "this model is not supported: its modules are {value}"
        help: Use a model whose modules.json lists Transformer, Pooling and perhaps Normalize, in that order.
        fix: {name: modules.json}
        example: {value: "Transformer, Pooling, Dense"}
      ChatTemplate:
        message: "this model is not supported: its modality_config has {value}, so its texts go through a chat template"
        help: Use a model that was trained on plain texts. Do not remove the setting, as the results would be wrong.
        fix: {name: modality_config}
        example: {value: message}
  WrongKindOfModel:
    code: FB0507
    parents: PlanningError
    doc: A model generates text, embeds texts or reranks them, and was asked for one of the others.
    message: "this model cannot {asked}: {reason}"
    help: Load a model that is made for that.
    fields: {asked: str, reason: str}
    bases: [ValueError]
    exit: 64
    http: 400
    example: {asked: embed, reason: "it is a language model, which generates text"}
    cases:
      Generator:
        message: it is a language model, which generates text
        help: Use an embedder such as sentence-transformers/all-MiniLM-L6-v2 to embed, and a cross-encoder such as cross-encoder/ms-marco-MiniLM-L6-v2 to rerank.
      Embedder:
        message: it is an embedder, which turns texts into vectors
        help: Use it with `model.embed`, `faultbook-llm embed` or `/v1/embeddings`.
        example: {asked: generate}
      Reranker:
        message: it is a cross-encoder, which scores documents for a query
        help: Use it with `model.rerank` or `/v1/rerank`.
  InvalidExecutionPlan:
    code: FB0505
    parents: PlanningError
    doc: The planner refuses a request as a whole.
    message: "cannot plan this request: {reason}"
    help: Change `--max-context` or `--kv-memory`, or leave them out to get what fits.
    fields: {reason: str}
    bases: [ValueError]
    http: 400
    example: {reason: "max_context is 4096, but the model was made for at most 2048 tokens"}
    cases:
      LongContext:
        message: "max_context is {context}, but the model was made for at most {limit} tokens"
        help: Lower `--max-context` to {limit} or less, or leave it out.
        fields: {context: int, limit: int}
        example: {context: 4096, limit: 2048}
      SmallCache:
        message: "kv_memory is {kv_memory:,} bytes, but one page takes {page:,}"
        help: Raise `--kv-memory`, or leave it out. A bare number counts bytes, so write a size such as 512MB.
        fields: {kv_memory: int, page: int}
        example: {kv_memory: 100, page: 9216}

  # FB06xx: sessions

  InvalidState:
    code: FB0601
    parents: SessionError
    doc: A device, model, session or stream is closed, unknown, or busy with something else.
    message: "invalid state: {reason}"
    help: Use a device, a model, a session or a stream only until it is closed, and let one use end before the next begins.
    fields: {reason: str}
    http: 409
    example: {reason: the model is closed}
    cases:
      Closed:
        message: "the {what} is closed"
        help: Use the {what} before `close()` is called or its `with` block ends, or make a new one.
        fields: {what: str}
        example: {what: model}
      DeviceClosed:
        message: "device {device} is closed"
        help: Keep the device open for as long as its buffers, kernels and models are in use, or open it again and make new ones.
        fields: {device: str}
        example: {device: cpu}
      Capturing:
        message: "{action} cannot be captured in a graph; only launches can"
        help: Call {action} before or after `capture`, and only launch kernels within it.
        fields: {action: str}
        example: {action: synchronize()}
      NameTaken:
        message: "there is already a model called {name}"
        help: Choose another name, or remove the model that has this one first.
        fields: {name: str}
        example: {name: "'tiny'"}
      UnknownModel:
        message: "there is no model called {name}, only {names}"
        help: Check the name, or add the model to the registry first.
        fields: {name: str, names: str}
        example: {name: "'tiny'", names: "[]"}
      UnknownSession:
        message: "there is no session with the id {session}"
        help: Use an id that this registry gave out, and whose session is still open, or start a new session.
        fields: {session: str}
        example: {session: "'1'"}
      Answering:
        message: the session is still answering its last message
        help: Read its stream to the end, or close that, before you send the next message.
      StreamClosed:
        message: the stream was closed before its end
        help: Read the stream to its end before you close it, or keep the pieces as they come.
  ContextOverflow:
    code: FB0602
    parents: SessionError
    doc: A sequence is longer than the model's context.
    message: "{tokens} tokens do not fit the context of {limit}"
    help: Shorten the prompt, or ask for fewer new tokens. If the model allows more, raise `--max-context` or `--kv-memory`.
    fields:
      tokens: {type: int, doc: The sequence's length.}
      limit: {type: int, doc: The longest that the model takes.}
    bases: [ValueError]
    exit: 65
    http: 400
    example: {tokens: 9000, limit: 8192}
    cases:
      AtLeast:
        message: "the text does not fit the context of {limit}, as its start alone has over {tokens} tokens"
        help: Give a shorter text, or work through it in parts. The rest of it was not counted.
        fix: {}
        example: {tokens: 69632, limit: 2048}
      Text:
        message: "text {index}, counted from 0, makes {tokens} tokens, and the model takes {limit}"
        help: Split it into shorter texts. To use only its start, pass `truncate=True` or `--truncate`.
        fields: {index: int}
        example: {index: 1, tokens: 60, limit: 48}
      TextAtLeast:
        message: "text {index}, counted from 0, makes over {tokens} tokens, and the model takes {limit}"
        help: Split it into shorter texts. To use only its start, pass `truncate=True` or `--truncate`.
        fields: {index: int}
        example: {index: 1, tokens: 1066, limit: 48}
  KvCacheExhausted:
    code: FB0603
    parents: SessionError
    doc: A request needs more pages than the whole K/V cache has, so waiting would not help it.
    message: "the request needs {needed} K/V pages of 16 tokens, but the cache has {total}"
    help: Load the model with a larger `--kv-memory`, shorten the prompt, or ask for fewer new tokens.
    fields:
      needed: {type: int, doc: Pages of 16 tokens for the prompt and the new tokens.}
      total: int
    exit: 65
    http: 400
    example: {needed: 64, total: 12}

  # FB07xx: supervised workers

  WorkerDied:
    code: FB0701
    parents: WorkerError
    doc: A worker process ended without saying why, or was ended because it hung. It is replaced, so callers meet this as a cause, or when no worker lives through loading.
    message: "the worker process died: {reason}"
    help: What the worker wrote to standard error says why. A new one takes its place, so try again.
    fields: {reason: str}
    retryable: true
    example: {reason: it got signal 9 (Killed)}
    cases:
      Signal:
        message: "it got signal {number} ({description})"
        help: Signal 9 usually means that the system ran out of memory, so free some, or lower `--kv-memory`. For any other, see what the worker wrote to standard error.
        fields: {number: int, description: str}
        example: {number: 9, description: Killed}
      Exited:
        message: "it exited with status {status}"
        fields: {status: int}
        example: {status: 3}
      Disconnected: it closed its connection
      Hung:
        message: "it was ended, as a step took over {seconds:g} s"
        help: If steps are slow but not stuck, raise `--step-timeout`. Otherwise check the device with `faultbook-llm doctor`.
        fields: {seconds: float}
        example: {seconds: 2}
  WorkerUnavailable:
    code: FB0702
    parents: WorkerError
    doc: The worker is being replaced. Health checks say so at once, and requests only after three replacements in a row have failed to start.
    message: "no worker is ready; the last one ended with {fault}"
    help: Try again shortly. If it lasts, the log says why new workers fail.
    fields:
      fault: {type: str, doc: The name of the error that ended the last worker.}
    retryable: true
    example: {fault: DevicePoison}
  RequestAbandoned:
    code: FB0703
    parents: WorkerError
    doc: The worker went down twice within two tokens of one request, with no other request running. The fault is this error's cause.
    message: "the request brought the worker down twice, the last time with {fault}"
    help: Do not send it again unchanged. The log has the fault; set FAULTBOOK_SYNC_LAUNCHES=1 to learn which kernel causes it.
    fields:
      fault: {type: str, doc: The name of the error that ended the worker.}
    http: 500
    poison: never
    example: {fault: DevicePoison}

  # FB08xx: the HTTP server

  InvalidRequest:
    code: FB0801
    parents: ServerError
    doc: A request is not JSON, or has a parameter that is missing, malformed, or one that the server cannot honour.
    message: "invalid request: {param}: {reason}"
    help: Correct that parameter. If it is optional, you may leave it out.
    fields:
      param: {type: str, doc: "The parameter, as in `messages.0.role`, or `body`."}
      reason: str
    bases: [ValueError]
    http: 400
    example: {param: audio, reason: this server does not support it}
    cases:
      Unsupported:
        message: this server does not support it
        help: Leave it out. The server refuses it because ignoring it could change the answer.
      Required:
        message: it is required
        help: Add {param} to the request.
        example: {param: messages.0.tool_call_id}
      NotHttp:
        message: it is malformed, or its headers are too long
        help: Check that the address starts with `http://`, since the server does not speak HTTPS, and send shorter headers.
        example: {param: HTTP}
      BodyNotJson:
        message: "it is not JSON ({detail})"
        help: Send the body as JSON. In a shell, put it between single quotes, or give it from a file with `curl -d @FILE`.
        fields: {detail: str}
        example: {param: body, detail: "Expecting value: line 1 column 1 (char 0)"}
      BodyNotAnObject:
        message: it must be a JSON object
        help: Send one object that holds the parameters, and encode it as JSON only once.
        example: {param: body}
      NotJson:
        message: it is not JSON
        help: Give a past call's `arguments` as the text that the server sent, or as an object.
        example: {param: messages.0.tool_calls.0.function.arguments}
      NotAnObject:
        message: it must be an object
        example: {param: response_format}
      NotContent:
        message: it must be text or a list
        help: Give the content as a string, or as a list of parts that each have a `type`.
        example: {param: messages.0.content}
      NotPrompt:
        message: it must be text, token ids, or a list of either
        help: Give a string or a list of token ids. Messages go to /v1/chat/completions.
        example: {param: prompt}
      NotTexts:
        message: it must be text or a list of texts, not token ids
        help: Send the texts, since a client's token ids are for another model's tokenizer. With LangChain's `OpenAIEmbeddings`, pass `check_embedding_ctx_length=False`.
        example: {param: input}
      Dimensions:
        message: "this model's vectors have {width} numbers"
        help: Leave it out. If the model was trained for shorter vectors, keep the first numbers of each, and normalize them again.
        fields: {width: int}
        example: {param: dimensions, width: 384}
      NotTokenIds:
        message: its keys must be token ids
        help: Get each token's id from /tokenize, and use those numbers as the keys.
        example: {param: logit_bias}
      MixedPart:
        message: "a part of this type has `{kind}` and nothing else"
        help: Give the part `{kind}`, and put anything else in a part of its own.
        fields: {kind: str}
        example: {param: messages.0.content.0, kind: image_url}
      NotDataUrl:
        message: "it must be a base64 `data:` URL; the server fetches nothing and opens no file"
        help: Read the picture yourself, and send it as `data:image/png;base64,` followed by its bytes in base64.
        example: {param: messages.0.content.0.image_url.url}
      NotBase64:
        message: its data is not base64
        help: Encode the file's bytes in standard base64, and check that the text was not cut short.
        example: {param: messages.0.content.0.image_url.url}
      SchemaAndType:
        message: it goes with that type alone
        help: 'Give both `"type": "json_schema"` and `json_schema` in `response_format`, or neither.'
        example: {param: response_format.json_schema}
      Disagrees:
        message: "it disagrees with {other}"
        help: Send only one of {param} and {other}.
        fields: {other: str}
        example: {param: max_tokens, other: max_completion_tokens}
      NeedsFlag:
        message: "it needs {flag} to be true"
        help: Set {flag} to true, or leave {param} out.
        fields: {flag: str}
        example: {param: top_logprobs, flag: logprobs}
      NotOpposite:
        message: "it must be {other}'s opposite"
        help: Leave {param} out, as it follows from {other}.
        fields: {other: str}
        example: {param: add_generation_prompt, other: continue_final_message}
      TooManyChoices:
        message: "{count} choices are asked for, and the limit is {limit}"
        help: Ask for at most {limit} in one request, counting those of all its prompts, and send more requests for the rest.
        fields: {count: int, limit: int}
        example: {param: n, count: 3, limit: 2}
      TooManyItems:
        message: "it has more than {limit} items"
        help: Send at most {limit} items in one request.
        fields: {limit: int}
        example: {param: input, limit: 4096}
      TooIntricate:
        message: "it has {count:,} of [, {{ and :, and the limit is {limit:,}"
        help: Send fewer messages, tools or nested values in one request.
        fields: {count: int, limit: int}
        example: {param: body, count: 1000003, limit: 262144}
      TooLong:
        message: "it has {length:,} characters, and the limit is {limit:,}"
        help: Send a shorter text, or work through it in parts. This much cannot fit the model's context.
        fields: {length: int, limit: int}
        example: {param: prompt, length: 4000000, limit: 1048576}
  InvalidApiKey:
    code: FB0802
    parents: ServerError
    doc: The server was given an API key, and a request does not carry it.
    message: the API key is missing or wrong
    help: "Send the server's key in the header `Authorization: Bearer KEY`, or in `x-api-key`."
    http: 401
  UnknownModel:
    code: FB0803
    parents: ServerError
    doc: A request names a model that is not served.
    message: "there is no model {name!r} here; this server has {served}"
    help: Use an id that `GET /v1/models` lists.
    fields: {name: str, served: str}
    http: 404
    example: {name: gpt-4o, served: HuggingFaceTB/SmolLM2-135M-Instruct}
  UnknownRoute:
    code: FB0804
    parents: ServerError
    doc: The server has nothing at that path, or nothing for that method. The latter is answered with status 405.
    message: "there is no route for {method} {route}"
    help: Check the path and the method against /openapi.json. An OpenAI client's base URL ends in /v1, and an Anthropic client's does not.
    fields: {method: str, route: str}
    http: 404
    example: {method: POST, route: /v1/audio/speech}
  RequestTooLarge:
    code: FB0805
    parents: ServerError
    doc: A request's body is past the server's limit.
    message: "the request's body has more than {limit:,} bytes"
    help: Send less, such as smaller pictures, or start the server with a larger `--max-body`.
    fields: {limit: int}
    http: 413
    example: {limit: 16777216}
  QueueFull:
    code: FB0806
    parents: ServerError
    doc: The server has as many sequences running or waiting as it allows.
    message: "the server is at its limit of {limit} running or waiting sequences"
    help: Try again shortly, or start the server with a larger `--max-queue`.
    fields: {limit: int}
    http: 429
    retryable: true
    example: {limit: 256}
  CannotListen:
    code: FB0807
    parents: ServerError
    doc: The server cannot bind its address.
    message: "cannot listen on {host} port {port}: {reason}"
    help: Choose another `--port` or `--host`, or stop the program that holds this one.
    fields: {host: str, port: int, reason: str}
    example: {host: 127.0.0.1, port: 8000, reason: Address already in use}
  RequestTimeout:
    code: FB0808
    parents: ServerError
    doc: A client began a request, and then stopped sending it or sent it too slowly.
    message: "the request did not arrive in time; the server waits {seconds:g} s for more of it"
    help: Send the whole request without pausing, and check its Content-Length. For a slow network, start the server with a larger `--client-timeout`.
    fields: {seconds: float}
    http: 408
    retryable: true
    example: {seconds: 30.0}
  ServerBusy:
    code: FB0809
    parents: ServerError
    doc: The server holds as many connections, or as many bytes of requests or answers, as it allows. Those that keep it waiting are given up first.
    message: "the server is at its limit of {limit:,} for {option}"
    help: Try again shortly, and read answers as they come, or start the server with a larger `{option}`.
    fields:
      limit: int
      option: {type: str, doc: The option of `faultbook-llm serve` that sets the limit.}
    http: 429
    retryable: true
    example: {limit: 1024, option: --max-connections}
  RequestTooCostly:
    code: FB0810
    parents: ServerError
    doc: One request's prompts, pictures and unsent answer need more memory than the server allows for all requests together.
    message: "the request needs more than the {limit:,} bytes that the server has for all requests"
    help: Ask for fewer choices, tokens or log-probabilities, send fewer pictures, or stream the answer and read it as it comes. Or start the server with a larger `--max-buffer`.
    fields: {limit: int}
    http: 400
    example: {limit: 536870912}
  ShuttingDown:
    code: FB0811
    parents: ServerError
    doc: The server was told to stop, and the request did not end within its grace period.
    message: the server is shutting down
    help: Send the request again, to another server or when this one is back.
    http: 503
    retryable: true
  ForeignRequest:
    code: FB0812
    parents: ServerError
    doc: The server has no API key, and a request may come from a web page or a machine that is not meant to use it.
    message: "this server has no API key, so it refuses {reason}"
    help: Start the server with `--api-key`, and send that key.
    fields: {reason: str}
    http: 403
    example: {reason: "requests from the page at https://page.example"}
    cases:
      Origin:
        message: "requests from the page at {origin}"
        help: If you trust that page, start the server with `--cors-origin` and the page's origin.
        fields: {origin: str}
        example: {origin: "https://page.example"}
      Host:
        message: "requests for the host {host}"
        help: Use `localhost` or the server's address. If that name is the server's own, start it with `--allow-host` and the name, or with `--api-key`.
        fields: {host: str}
        example: {host: "page.example:8000"}
      Address:
        message: "requests to {address}, which is not a loopback address"
        help: Pass `api_key` to `application`. To let in anyone who can reach this address, pass `no_api_key=True`.
        fields: {address: str}
        example: {address: 192.0.2.1}
  UnknownResponse:
    code: FB0813
    parents: ServerError
    doc: A request refers to a response, or to an item of one, that is not stored for its API key.
    message: "no response or item is stored with the id {name!r}"
    help: "Send the conversation itself in `input`. The server keeps nothing under `store: false`, forgets the oldest responses past `--max-store`, and forgets all when it restarts."
    fields: {name: str}
    http: 404
    example: {name: resp_1}

# At each boundary that starts from DriverError, the driver's table goes first: a poisoning
# status becomes DevicePoison, and status 2 becomes OutOfMemory.
boundaries:
  general:
    doc: For context, stream and other general driver calls.
    from: DriverError
    to: CudaError
  opening:
    doc: For the calls that open a device.
    from: DriverError
    to: CudaError
    fields: {ordinal: int}
    statuses:
      CUDA_ERROR_NO_DEVICE: DeviceUnavailable
      CUDA_ERROR_INVALID_DEVICE: DeviceUnavailable
  allocating:
    doc: For allocations.
    from: DriverError
    to: CudaError
    fields: {requested: int}
  transferring:
    doc: For copies to, from and within a device.
    from: DriverError
    to:
      error: CopyFailed
      with: {reason: "{source}"}
  compiling:
    doc: For compiling and for loading modules.
    from: [DriverError, NvrtcError]
    to:
      error: CompilationFailed
      with: {message: "module {module}: {source}"}
    fields: {module: str}
  looking_up:
    doc: For finding an entry point in a module.
    from: DriverError
    to: LoadFunction
    fields: {name: str, module: str}
  launching:
    doc: For kernel launches.
    from: DriverError
    to:
      error: ExecutionFailed
      with: {message: "kernel {kernel} failed: {source}"}
    fields: {kernel: str}
  replaying:
    doc: For launching a captured graph.
    from: DriverError
    to:
      error: ExecutionFailed
      with: {message: "a graph of {kernels} failed: {source}"}
    fields: {kernels: str}
  backend:
    doc: For programs that embed several back ends. Keeps the cause and the poison.
    from: FaultbookError
    to:
      error: BackendFailure
      with: {message: "{source}"}

statuses:
  driver:
    doc: The `CUresult` of the CUDA driver API.
    error: DriverError
    check: checked
    poisoned:
      error: DevicePoison
      with: {reason: "{source}"}
    values:
      0: CUDA_SUCCESS
      1:
        name: CUDA_ERROR_INVALID_VALUE
        doc: An argument is outside the range that the call accepts.
      2:
        name: CUDA_ERROR_OUT_OF_MEMORY
        doc: The driver cannot get the memory that the call needs.
        becomes: OutOfMemory
      3:
        name: CUDA_ERROR_NOT_INITIALIZED
        doc: The driver has not been started with `cuInit` in this process, or starting it failed.
      4:
        name: CUDA_ERROR_DEINITIALIZED
        doc: The driver is shutting down, usually because the process is ending.
      5: CUDA_ERROR_PROFILER_DISABLED
      6: CUDA_ERROR_PROFILER_NOT_INITIALIZED
      7: CUDA_ERROR_PROFILER_ALREADY_STARTED
      8: CUDA_ERROR_PROFILER_ALREADY_STOPPED
      34:
        name: CUDA_ERROR_STUB_LIBRARY
        doc: The library that was loaded is the toolkit's link-time stub, not a driver.
        help: A stub libcuda was loaded. Remove the toolkit's `stubs` folder from LD_LIBRARY_PATH.
      36:
        name: CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER
        doc: The installed driver is too old for this call.
        help: Update the NVIDIA driver.
      46:
        name: CUDA_ERROR_DEVICE_UNAVAILABLE
        doc: The GPU is there, but takes no new work at present.
        help: Another process holds the GPU in exclusive mode. `nvidia-smi` lists it.
      47: CUDA_ERROR_MULTICAST_RESOURCE_FULL
      100:
        name: CUDA_ERROR_NO_DEVICE
        doc: The driver finds no GPU.
        help: Check that `nvidia-smi` lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it, or pass `--device cpu`.
      101:
        name: CUDA_ERROR_INVALID_DEVICE
        doc: No GPU has that number.
      102:
        name: CUDA_ERROR_DEVICE_NOT_LICENSED
        doc: This virtual GPU has no valid licence.
      200:
        name: CUDA_ERROR_INVALID_IMAGE
        doc: The bytes given as a module are not one that the driver can load.
      201:
        name: CUDA_ERROR_INVALID_CONTEXT
        doc: The calling thread has no current context, or the context is not a valid one.
      202: CUDA_ERROR_CONTEXT_ALREADY_CURRENT
      205: CUDA_ERROR_MAP_FAILED
      206: CUDA_ERROR_UNMAP_FAILED
      207: CUDA_ERROR_ARRAY_IS_MAPPED
      208: CUDA_ERROR_ALREADY_MAPPED
      209:
        name: CUDA_ERROR_NO_BINARY_FOR_GPU
        doc: The module holds no code for this GPU's architecture.
      210: CUDA_ERROR_ALREADY_ACQUIRED
      211: CUDA_ERROR_NOT_MAPPED
      212: CUDA_ERROR_NOT_MAPPED_AS_ARRAY
      213: CUDA_ERROR_NOT_MAPPED_AS_POINTER
      214:
        name: CUDA_ERROR_ECC_UNCORRECTABLE
        doc: The GPU's memory has an error that ECC cannot correct. This is a hardware fault.
        poison: true
      215: CUDA_ERROR_UNSUPPORTED_LIMIT
      216: CUDA_ERROR_CONTEXT_ALREADY_IN_USE
      217: CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
      218:
        name: CUDA_ERROR_INVALID_PTX
        doc: The driver cannot compile the module's PTX.
      219: CUDA_ERROR_INVALID_GRAPHICS_CONTEXT
      220:
        name: CUDA_ERROR_NVLINK_UNCORRECTABLE
        doc: A link between GPUs has an error that cannot be corrected. This is a hardware fault.
        poison: true
      221:
        name: CUDA_ERROR_JIT_COMPILER_NOT_FOUND
        doc: The driver lacks the library that compiles PTX.
        help: Reinstall the NVIDIA driver. In a container, mount its `libnvidia-ptxjitcompiler` too.
      222:
        name: CUDA_ERROR_UNSUPPORTED_PTX_VERSION
        doc: The PTX comes from a compiler that is newer than the driver.
        help: The driver is older than NVRTC. Update the driver, or install the CUDA extra that matches it.
      223:
        name: CUDA_ERROR_JIT_COMPILATION_DISABLED
        doc: Compiling PTX is switched off, and the module holds no binary for this GPU.
        help: Unset CUDA_DISABLE_PTX_JIT.
      224: CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY
      225: CUDA_ERROR_UNSUPPORTED_DEVSIDE_SYNC
      226:
        name: CUDA_ERROR_CONTAINED
        doc: The GPU contained a fault, such as a bad access to another GPU's memory.
        poison: true
      227: CUDA_ERROR_INSUFFICIENT_LOADER_VERSION
      300: CUDA_ERROR_INVALID_SOURCE
      301: CUDA_ERROR_FILE_NOT_FOUND
      302: CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND
      303: CUDA_ERROR_SHARED_OBJECT_INIT_FAILED
      304:
        name: CUDA_ERROR_OPERATING_SYSTEM
        doc: A call from the driver to the operating system failed.
      400:
        name: CUDA_ERROR_INVALID_HANDLE
        doc: A stream, event, module or other handle is not valid, or belongs to another context.
      401:
        name: CUDA_ERROR_ILLEGAL_STATE
        doc: The resource is not in a state that allows this call.
      402: CUDA_ERROR_LOSSY_QUERY
      500:
        name: CUDA_ERROR_NOT_FOUND
        doc: The module has no function or variable of that name.
      600:
        name: CUDA_ERROR_NOT_READY
        doc: Work that was queued has not finished yet. This is an answer to a query, not a fault.
      700:
        name: CUDA_ERROR_ILLEGAL_ADDRESS
        doc: A kernel read or wrote an address that is not its to use. A later call reports it, not the launch.
        poison: true
      701:
        name: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        doc: The block needs more registers or other resources than the GPU has, or the arguments do not match the kernel.
      702:
        name: CUDA_ERROR_LAUNCH_TIMEOUT
        doc: A kernel ran past the time limit of a GPU that also drives a display.
        poison: true
      703: CUDA_ERROR_LAUNCH_INCOMPATIBLE_TEXTURING
      704: CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
      705: CUDA_ERROR_PEER_ACCESS_NOT_ENABLED
      708: CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE
      709:
        name: CUDA_ERROR_CONTEXT_IS_DESTROYED
        doc: The thread's current context has been destroyed or reset.
        poison: true
      710:
        name: CUDA_ERROR_ASSERT
        doc: An `assert` in a kernel failed.
        poison: true
      711: CUDA_ERROR_TOO_MANY_PEERS
      712: CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
      713: CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED
      714:
        name: CUDA_ERROR_HARDWARE_STACK_ERROR
        doc: A kernel overran or damaged its call stack.
        poison: true
      715:
        name: CUDA_ERROR_ILLEGAL_INSTRUCTION
        doc: A kernel reached an instruction that this GPU cannot execute.
        poison: true
      716:
        name: CUDA_ERROR_MISALIGNED_ADDRESS
        doc: A kernel read or wrote at an address that is not a multiple of the access's size.
        poison: true
      717:
        name: CUDA_ERROR_INVALID_ADDRESS_SPACE
        doc: A kernel used an instruction on a kind of memory that the instruction does not work on.
        poison: true
      718:
        name: CUDA_ERROR_INVALID_PC
        doc: A kernel jumped to an address that holds no code.
        poison: true
      719:
        name: CUDA_ERROR_LAUNCH_FAILED
        doc: A kernel stopped on a fault that has no status of its own, such as a trap.
        poison: true
      720:
        name: CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
        doc: A cooperative launch has more blocks than the GPU can run at once.
      721:
        name: CUDA_ERROR_TENSOR_MEMORY_LEAK
        doc: A kernel ended without freeing its tensor memory.
        poison: true
      800:
        name: CUDA_ERROR_NOT_PERMITTED
        doc: The system does not permit this operation.
      801:
        name: CUDA_ERROR_NOT_SUPPORTED
        doc: This GPU or system does not support the operation.
      802:
        name: CUDA_ERROR_SYSTEM_NOT_READY
        doc: A service that the GPUs need, such as the fabric manager, is not running yet.
        help: Start `nvidia-fabricmanager`, in the driver's own version.
      803:
        name: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
        doc: The driver's library and its kernel module do not belong together.
        help: The driver's kernel module and its library differ in version. Reboot after a driver update.
      804:
        name: CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE
        doc: A forward-compatibility driver library is loaded, and this GPU does not support one.
        help: Remove the `compat` folder from LD_LIBRARY_PATH, or update the NVIDIA driver.
      805:
        name: CUDA_ERROR_MPS_CONNECTION_FAILED
        doc: The process cannot connect to the multi-process service (MPS).
      806: CUDA_ERROR_MPS_RPC_FAILURE
      807: CUDA_ERROR_MPS_SERVER_NOT_READY
      808: CUDA_ERROR_MPS_MAX_CLIENTS_REACHED
      809: CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED
      810:
        name: CUDA_ERROR_MPS_CLIENT_TERMINATED
        doc: The multi-process service (MPS) has ended this client.
        poison: true
      811: CUDA_ERROR_CDP_NOT_SUPPORTED
      812: CUDA_ERROR_CDP_VERSION_MISMATCH
      900:
        name: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
        doc: The call is not allowed while a stream is being captured into a graph.
      901:
        name: CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
        doc: An earlier error spoiled the graph capture in progress.
      902: CUDA_ERROR_STREAM_CAPTURE_MERGE
      903: CUDA_ERROR_STREAM_CAPTURE_UNMATCHED
      904: CUDA_ERROR_STREAM_CAPTURE_UNJOINED
      905: CUDA_ERROR_STREAM_CAPTURE_ISOLATION
      906: CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
      907: CUDA_ERROR_CAPTURED_EVENT
      908: CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD
      909:
        name: CUDA_ERROR_TIMEOUT
        doc: A wait ran out of time.
      910: CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE
      911:
        name: CUDA_ERROR_EXTERNAL_DEVICE
        doc: A device outside CUDA, which the GPU was waiting for, failed.
        poison: true
      912: CUDA_ERROR_INVALID_CLUSTER_SIZE
      913: CUDA_ERROR_FUNCTION_NOT_LOADED
      914: CUDA_ERROR_INVALID_RESOURCE_TYPE
      915: CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION
      916: CUDA_ERROR_KEY_ROTATION
      917: CUDA_ERROR_STREAM_DETACHED
      918: CUDA_ERROR_GRAPH_RECAPTURE_FAILURE
      919: CUDA_ERROR_FABRIC_NOT_READY
      999:
        name: CUDA_ERROR_UNKNOWN
        doc: The driver failed and does not say why. This often follows a suspend or a driver update.
        help: Check `nvidia-smi` and the kernel's log, then reload the `nvidia_uvm` module or reboot.

  nvrtc:
    doc: The `nvrtcResult` of NVRTC, the run-time compiler.
    error: NvrtcError
    check: checked_nvrtc
    values:
      0: NVRTC_SUCCESS
      1:
        name: NVRTC_ERROR_OUT_OF_MEMORY
        doc: NVRTC ran out of host memory.
      2: NVRTC_ERROR_PROGRAM_CREATION_FAILURE
      3: NVRTC_ERROR_INVALID_INPUT
      4: NVRTC_ERROR_INVALID_PROGRAM
      5:
        name: NVRTC_ERROR_INVALID_OPTION
        doc: NVRTC does not know one of the options, such as an architecture that is too new or too old for it.
      6:
        name: NVRTC_ERROR_COMPILATION
        doc: The source has errors, which the compiler's log lists.
        help: Mend what the compiler's log names. It is in the CompilationFailed that this error causes.
      7:
        name: NVRTC_ERROR_BUILTIN_OPERATION_FAILURE
        doc: NVRTC cannot load its builtins library, which must be of its own version.
      8: NVRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION
      9: NVRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION
      10: NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID
      11:
        name: NVRTC_ERROR_INTERNAL_ERROR
        doc: NVRTC itself failed.
      12: NVRTC_ERROR_TIME_FILE_WRITE_FAILED
      13: NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED
      14: NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED
      15: NVRTC_ERROR_PCH_CREATE
      16: NVRTC_ERROR_CANCELLED
      17: NVRTC_ERROR_TIME_TRACE_FILE_WRITE_FAILED
      18: NVRTC_ERROR_BUSY
