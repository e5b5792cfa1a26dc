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

// upstream: NS_SWIFT_NAME(TextRunner)
open class TextRunner: NSObject {
  private let connection = Connection(errorDomain: "org.pytorch.executorch.llm.error")
  private let creating: Connection.Message
  private var handle: Int?

  // upstream: - (instancetype)initWithModelPath:(NSString *)modelPath tokenizerPath:(NSString *)tokenizerPath;
  public init(modelPath: String, tokenizerPath: String) {
    creating = ["op": "llm_create", "path": modelPath, "tokenizer": tokenizerPath]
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

  // upstream: - (BOOL)generateWithPrompt:(NSString *)prompt config:(ExecuTorchLLMConfig *)config
  // upstream: tokenCallback:(nullable void (^)(NSString *token))callback error:(NSError **)error
  // upstream: NS_SWIFT_NAME(generate(_:_:tokenCallback:));
  open func generate(_ prompt: String, _ config: Config, tokenCallback callback: ((String) -> Void)?) throws {
    try load()
    var (answer, piece) = try connection.request([
      "op": "llm_generate", "handle": handle!, "prompt": prompt, "max_new_tokens": config.maximumNewTokens,
      "echo": config.isEchoEnabled, "temperature": config.temperature, "num_bos": config.bosCount,
    ])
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
