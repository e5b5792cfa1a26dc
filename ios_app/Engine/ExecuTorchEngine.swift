import ExecuTorch
import ExecuTorchLLM
import Foundation

/// The only code that calls ExecuTorch.
struct ExecuTorchEngine: Engine {
  func model(path: String, dataFiles: [String], method: String, mode: Job.LoadMode, inputs: [Argument]) -> TensorModel {
    ExecuTorchTensorModel(path: path, dataFiles: dataFiles, method: method, mode: mode, inputs: inputs)
  }

  func textModel(path: String, tokenizer: String, job: LlmJob) -> TextModel {
    ExecuTorchTextModel(path: path, tokenizer: tokenizer, job: job)
  }

  func multimodalModel(path: String, tokenizer: String, job: LlmJob, media: Media, tensor: RawTensor) -> TextModel {
    ExecuTorchMultimodalModel(path: path, tokenizer: tokenizer, job: job, media: media, tensor: tensor)
  }
}

private final class ExecuTorchTensorModel: TensorModel {
  private let module: Module
  private let method: String
  private var inputs: [ValueConvertible]
  private var results: [Value] = []

  init(path: String, dataFiles: [String], method: String, mode: Job.LoadMode, inputs: [Argument]) {
    // The initializer only keeps the paths.
    module = Module(filePath: path, dataFilePaths: dataFiles, loadMode: mode.native)
    self.method = method
    self.inputs = inputs.map { $0.native }
  }

  func load() throws {
    try translating { try module.load(method) }
  }

  func set(inputs: [Argument]) { self.inputs = inputs.map { $0.native } }

  func call() throws {
    // The inputs go with every call: the memory plan may reuse their space for something else.
    results = try translating { () throws -> [Value] in try module.execute(method, inputs) }
  }

  func outputs() throws -> [RawTensor?] {
    try results.map { (value: Value) throws -> RawTensor? in
      if let tensor = value.anyTensor { return try copy(of: tensor) }
      if value.isBoolean { return RawTensor(.bool, scalar: try Bool.from(value)) }
      if value.isInteger { return RawTensor(.int64, scalar: try Int.from(value)) }
      if value.isDouble { return RawTensor(.float64, scalar: try Double.from(value)) }
      return nil
    }
  }

  private func copy(of tensor: AnyTensor) throws -> RawTensor {
    guard let dtype = DType.allCases.first(where: { $0.native == tensor.dataType }) else {
      throw RuntimeFailure(message: "An output has the unsupported data type \(tensor.dataType.rawValue).", code: nil)
    }
    var data = Data()
    if tensor.count > 0 {
      tensor.bytes { pointer, count, _ in data = Data(bytes: pointer, count: count * dtype.size) }
    }
    return RawTensor(dtype: dtype, shape: tensor.shape, data: data)
  }
}

private final class ExecuTorchTextModel: TextModel {
  private let runner: TextRunner
  private let prompt: String
  private let config: Config

  init(path: String, tokenizer: String, job: LlmJob) {
    // The initializer only keeps the paths; `load` reads the tokenizer too.
    runner = TextRunner(modelPath: path, tokenizerPath: tokenizer)
    prompt = job.prompt
    config = job.native
  }

  func load() throws {
    try translating { try runner.load() }
  }

  func reset() { runner.reset() }

  func generate(onToken: @escaping (String) -> Void) throws {
    try translating { try runner.generate(prompt, config, tokenCallback: onToken) }
  }
}

private final class ExecuTorchMultimodalModel: TextModel {
  private let runner: MultimodalRunner
  private let inputs: [MultimodalInput]
  private let config: Config

  init(path: String, tokenizer: String, job: LlmJob, media: Media, tensor: RawTensor) {
    runner = MultimodalRunner(modelPath: path, tokenizerPath: tokenizer)
    let before = media.textBefore.isEmpty ? [] : [MultimodalInput(media.textBefore)]
    inputs = before + [Self.input(media.kind, tensor), MultimodalInput(job.prompt)]
    config = job.native
  }

  private static func input(_ kind: Media.Kind, _ tensor: RawTensor) -> MultimodalInput {
    let (data, sizes, isFloat) = (tensor.data, Array(tensor.shape.suffix(3)), tensor.dtype == .float32)
    switch kind {
    case .image:
      return MultimodalInput(
        isFloat
          ? Image(float: data, width: sizes[2], height: sizes[1], channels: sizes[0])
          : Image(data: data, width: sizes[2], height: sizes[1], channels: sizes[0]))
    case .audio:
      return MultimodalInput(
        isFloat
          ? Audio(float: data, batchSize: sizes[0], bins: sizes[1], frames: sizes[2])
          : Audio(data: data, batchSize: sizes[0], bins: sizes[1], frames: sizes[2]))
    }
  }

  func load() throws {
    try translating { try runner.load() }
  }

  func reset() { runner.reset() }

  func generate(onToken: @escaping (String) -> Void) throws {
    try translating { try runner.generate(inputs, config, tokenCallback: onToken) }
  }
}

/// Both frameworks throw an NSError with the runtime's code, or with -1 where there is none.
private func translating<T>(_ body: () throws -> T) throws -> T {
  do {
    return try body()
  } catch {
    let failure = error as NSError
    throw RuntimeFailure(message: failure.localizedDescription, code: failure.code > 0 ? failure.code : nil)
  }
}

extension LlmJob {
  fileprivate var native: Config {
    Config {
      $0.isEchoEnabled = false
      $0.temperature = 0
      $0.maximumNewTokens = maxNewTokens
      $0.bosCount = numBos
    }
  }
}

extension Argument {
  fileprivate var native: Value {
    switch self {
    case .tensor(let tensor):
      // An empty tensor still needs an address.
      let data = tensor.data.isEmpty ? Data(count: tensor.dtype.size) : tensor.data
      return AnyTensor(data: data, shape: tensor.shape, dataType: tensor.dtype.native).asValue()
    case .int(let value): return value.asValue()
    case .double(let value): return value.asValue()
    case .bool(let value): return value.asValue()
    }
  }
}

extension Job.LoadMode {
  fileprivate var native: ModuleLoadMode {
    switch self {
    case .file: return .file
    case .mmap: return .mmap
    case .mlock: return .mmapUseMlock
    }
  }
}

extension DType {
  fileprivate var native: DataType {
    switch self {
    case .bool: return .bool
    case .uint8: return .byte
    case .int8: return .char
    case .uint16: return .uInt16
    case .int16: return .short
    case .uint32: return .uInt32
    case .int32: return .int
    case .uint64: return .uInt64
    case .int64: return .long
    case .float16: return .half
    case .bfloat16: return .bFloat16
    case .float32: return .float
    case .float64: return .double
    }
  }
}
