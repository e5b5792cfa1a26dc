// A stand-in for the ExecuTorchLLM framework (extension/llm/apple/ExecuTorchLLM/Exported). See ExecuTorch.swift.
import Foundation
import NativeLayer

// upstream: NS_SWIFT_NAME(Config)
public final class Config: NSObject {
  // upstream: @property(nonatomic, getter=isEchoEnabled) BOOL echoEnabled;
  public var isEchoEnabled = true
  // upstream: @property(nonatomic) NSInteger maximumNewTokens;
  public var maximumNewTokens = -1
  // upstream: @property(nonatomic) double temperature;
  public var temperature = 0.8
  // upstream: @property(nonatomic) NSInteger bosCount;
  public var bosCount = 0

  // upstream: - (instancetype)initWithBlock:(NS_NOESCAPE void (^)(ExecuTorchLLMConfig *))block NS_SWIFT_NAME(init(_:));
  public init(_ block: (Config) -> Void) {
    super.init()
    block(self)
  }
}

/// As `create_regex` in meta-pytorch/tokenizers: RE2 is tried first, and complains of a lookahead on the
/// console. PCRE2 then takes the pattern, unless the linker dropped it, in which case the app aborts.
private func compilePatterns(ofTokenizer path: String) {
  func patterns(in value: Any?) -> [String] {
    if let list = value as? [Any] { return list.flatMap(patterns) }
    guard let members = value as? [String: Any] else { return [] }
    return (members["Regex"] as? String).map { [$0] } ?? members.values.flatMap(patterns)
  }
  func document(_ path: String) -> [String: Any] {
    (try? JSONSerialization.jsonObject(with: Data(contentsOf: URL(fileURLWithPath: path)))) as? [String: Any] ?? [:]
  }
  func say(_ line: String) { FileHandle.standardError.write(Data("\(line)\n".utf8)) }

  for pattern in patterns(in: document(path)["pre_tokenizer"]) where pattern.contains("(?!") {
    say("E0000 re2.cc:237] Error parsing '(\(pattern))': invalid perl operator: (?!")
    if document(ProcessInfo.processInfo.environment["LAB_PHONE_STATE"]!)["links_lookahead"] as? Bool == false {
      say("libc++abi: terminating due to uncaught exception of type std::runtime_error: Error: 9")
      abort()
    }
  }
}

/// What the two runners share here. Upstream has no such class.
open class Runner: NSObject {
  private let connection = Connection(errorDomain: "org.pytorch.executorch.llm.error")
  private let creating: Connection.Message
  private var handle: Int?

  // upstream: - (instancetype)initWithModelPath:(NSString *)modelPath tokenizerPath:(NSString *)tokenizerPath;
  public init(modelPath: String, tokenizerPath: String) {
    let multimodal = Self.self is MultimodalRunner.Type
    creating = ["op": "llm_create", "path": modelPath, "tokenizer": tokenizerPath, "multimodal": multimodal]
  }

  // upstream: - (BOOL)loadWithError:(NSError **)error;
  open func load() throws {
    guard handle == nil else { return }
    compilePatterns(ofTokenizer: creating["tokenizer"] as! String)
    guard let created = try? connection.request(creating).0["handle"] as? Int else {
      throw NSError(
        domain: "org.pytorch.executorch.llm.error", code: -1,
        userInfo: [NSLocalizedDescriptionKey: "Failed to create runner"])
    }
    try connection.request(["op": "llm_load", "handle": created])
    handle = created
  }

  fileprivate func ask(_ key: String, _ value: Any, _ bytes: Data, _ config: Config, _ callback: ((String) -> Void)?) throws {
    try load()
    var (answer, piece) = try connection.request([
      "op": "llm_generate", "handle": handle!, key: value, "max_new_tokens": config.maximumNewTokens,
      "echo": config.isEchoEnabled, "temperature": config.temperature, "num_bos": config.bosCount,
    ], bytes)
    while answer["event"] != nil {
      // As upstream: the piece is printed, and one that is not whole UTF-8 is nil, which bridges to "".
      FileHandle.standardOutput.write(piece)
      callback?(String(data: piece, encoding: .utf8) ?? "")
      (answer, piece) = try connection.request(["op": "continue"])
    }
  }

  // upstream: - (void)reset;
  open func reset() {
    if let handle { _ = try? connection.request(["op": "llm_reset", "handle": handle]) }
  }
}

// upstream: NS_SWIFT_NAME(TextRunner)
open class TextRunner: Runner {
  // upstream: - (BOOL)generateWithPrompt:(NSString *)prompt config:(ExecuTorchLLMConfig *)config
  // upstream: tokenCallback:(nullable void (^)(NSString *token))callback error:(NSError **)error
  // upstream: NS_SWIFT_NAME(generate(_:_:tokenCallback:));
  open func generate(_ prompt: String, _ config: Config, tokenCallback callback: ((String) -> Void)?) throws {
    try ask("prompt", prompt, Data(), config, callback)
  }
}

// upstream: NS_SWIFT_NAME(MultimodalRunner)
public final class MultimodalRunner: Runner {
  // upstream: - (BOOL)generateWithInputs:(NSArray<ExecuTorchLLMMultimodalInput *> *)inputs config:(ExecuTorchLLMConfig *)config
  // upstream: tokenCallback:(nullable void (^)(NSString *))callback error:(NSError **)error
  // upstream: NS_SWIFT_NAME(generate(_:_:tokenCallback:));
  public func generate(_ inputs: [MultimodalInput], _ config: Config, tokenCallback callback: ((String) -> Void)?) throws {
    try ask("inputs", inputs.map(\.message), inputs.reduce(Data()) { $0 + $1.data }, config, callback)
  }
}

private typealias Numbers = (data: Data, dtype: String, shape: [Int])

// Swift drops `Data` from the label of `initWithFloatData:`. Upstream's MultimodalRunnerTest.swift calls it so.
// upstream: NS_SWIFT_NAME(Image)
public final class Image: NSObject {
  fileprivate let numbers: Numbers

  // upstream: initWithData:(NSData *)data width:(NSInteger)width height:(NSInteger)height channels:(NSInteger)channels
  public init(data: Data, width: Int, height: Int, channels: Int) { numbers = (data, "uint8", [channels, height, width]) }

  // upstream: initWithFloatData:(NSData *)data width:(NSInteger)width height:(NSInteger)height channels:(NSInteger)channels
  public init(float: Data, width: Int, height: Int, channels: Int) { numbers = (float, "float32", [channels, height, width]) }
}

// upstream: NS_SWIFT_NAME(Audio)
public final class Audio: NSObject {
  fileprivate let numbers: Numbers

  // upstream: initWithData:(NSData *)data batchSize:(NSInteger)batchSize bins:(NSInteger)bins frames:(NSInteger)frames
  public init(data: Data, batchSize: Int, bins: Int, frames: Int) { numbers = (data, "uint8", [batchSize, bins, frames]) }

  // upstream: initWithFloatData:(NSData *)data batchSize:(NSInteger)batchSize bins:(NSInteger)bins frames:(NSInteger)frames
  public init(float: Data, batchSize: Int, bins: Int, frames: Int) { numbers = (float, "float32", [batchSize, bins, frames]) }
}

// upstream: NS_SWIFT_NAME(MultimodalInput)
public final class MultimodalInput: NSObject {
  fileprivate let message: Connection.Message
  fileprivate let data: Data

  // upstream: + (instancetype)inputWithText:(NSString *)text NS_SWIFT_NAME(init(_:))
  public init(_ text: String) {
    message = ["kind": "text", "text": text]
    data = Data()
  }

  // upstream: + (instancetype)inputWithImage:(ExecuTorchLLMImage *)image NS_SWIFT_NAME(init(_:))
  public convenience init(_ image: Image) { self.init("image", image.numbers) }

  // upstream: + (instancetype)inputWithAudio:(ExecuTorchLLMAudio *)audio NS_SWIFT_NAME(init(_:))
  public convenience init(_ audio: Audio) { self.init("audio", audio.numbers) }

  private init(_ kind: String, _ numbers: Numbers) {
    let tensor: Connection.Message = [
      "kind": "tensor", "dtype": numbers.dtype, "shape": numbers.shape, "nbytes": numbers.data.count,
    ]
    message = ["kind": kind, "tensor": tensor]
    data = numbers.data
  }
}
