import Foundation

/// The job file. `orchestrator/base/protocol.py` defines each field; an absent key means its default.
struct Job: Decodable {
  static let supportedVersion = 1

  enum Kind: String, Decodable { case tensor, llm, score, probe }
  enum LoadMode: String, Decodable { case file, mmap, mlock }

  let kind: Kind
  let model: String
  let dataFiles: [String]
  let method: String
  let loadMode: LoadMode?
  let inputs: [Input]
  let llm: LlmJob?
  let media: Media?
  let score: ScoreJob?
  let warmup: Int
  let warmupBudgetNs: UInt64?
  let iterations: Int
  let batch: Int
  let budgetNs: UInt64?
  let callingThreads: Int?
  let launchHoldNs: UInt64
  let wipeCacheBytes: Int
  let sleepBeforeRunNs: UInt64
  let sleepBetweenIterationsNs: UInt64
  let measureMemory: Bool
  let saveOutputs: Bool
  /// The keys of the job file that this app reads. A round that succeeds has obeyed them all.
  let knownKeys: [String]

  // `threads`, `profile` and its pause are not read: the Apple frameworks can neither set a thread
  // count nor write an ETDump, so the reply's `threads` and `profile_file` stay null, and they are not
  // among the keys that it honoured.
  init(from decoder: Decoder) throws {
    let fields = try Fields(decoder)
    kind = try fields.get("kind") ?? .tensor
    model = try fields.get("model") ?? ""
    dataFiles = try fields.get("data_files") ?? []
    method = try fields.get("method") ?? "forward"
    loadMode = try fields.get("load_mode")
    inputs = try fields.get("inputs") ?? []
    llm = try fields.get("llm")
    media = try fields.get("media")
    score = try fields.get("score")
    warmup = try fields.count("warmup", atLeast: 0) ?? 0
    warmupBudgetNs = try fields.get("warmup_budget_ns")
    iterations = try fields.count("iterations", atLeast: 0) ?? 1
    batch = try fields.count("batch", atLeast: 1) ?? 1
    budgetNs = try fields.get("budget_ns")
    callingThreads = try fields.count("calling_threads", atLeast: 1)
    launchHoldNs = try fields.get("launch_hold_ns") ?? 0
    wipeCacheBytes = try fields.count("wipe_cache_bytes", atLeast: 0) ?? 0
    sleepBeforeRunNs = try fields.get("sleep_before_run_ns") ?? 0
    sleepBetweenIterationsNs = try fields.get("sleep_between_iterations_ns") ?? 0
    measureMemory = try fields.get("measure_memory") ?? false
    saveOutputs = try fields.get("save_outputs") ?? false
    // `read` checks the version, and the launch names the job by its id.
    knownKeys = fields.present(among: fields.asked.union(["version", "id"]))
  }

  /// The version is checked first, since another version's fields may mean something else.
  static func read(_ data: Data) throws -> Job {
    struct Header: Decodable { let version: Int? }
    let version = try JSONDecoder().decode(Header.self, from: data).version ?? supportedVersion
    guard version == supportedVersion else {
      throw Failure(.job, "The job has version \(version); this app speaks version \(supportedVersion).")
    }
    return try JSONDecoder().decode(Job.self, from: data)
  }
}

enum Input: Decodable {
  case tensor(DType, shape: [Int], file: String)
  case int(Int)
  case double(Double)
  case bool(Bool)

  init(from decoder: Decoder) throws {
    let fields = try Fields(decoder)
    let kind: String = try fields.get("kind") ?? "tensor"
    switch kind {
    case "tensor":
      self = try .tensor(fields.require("dtype"), shape: fields.get("shape") ?? [], file: fields.require("file"))
    case "int": self = try .int(fields.require("value"))
    case "double": self = try .double(fields.require("value"))
    case "bool": self = try .bool(fields.require("value"))
    default: throw Failure(.job, "An input has the unknown kind '\(kind)'.")
    }
  }
}

struct LlmJob: Decodable {
  let tokenizer: String
  let prompt: String
  let maxNewTokens: Int
  let numBos: Int

  init(from decoder: Decoder) throws {
    let fields = try Fields(decoder)
    tokenizer = try fields.require("tokenizer")
    prompt = try fields.require("prompt")
    maxNewTokens = try fields.require("max_new_tokens")
    numBos = try fields.count("num_bos", atLeast: 0) ?? 0
  }
}

struct Media: Decodable {
  enum Kind: String, Decodable { case image, audio }

  let kind: Kind
  let tensor: Input
  let textBefore: String

  init(from decoder: Decoder) throws {
    let fields = try Fields(decoder)
    kind = try fields.require("kind")
    tensor = try fields.require("tensor")
    textBefore = try fields.get("text_before") ?? ""
  }
}

struct ScoreJob: Decodable {
  let first: Int
  let calls: Int
  let logitIds: Input?

  init(from decoder: Decoder) throws {
    let fields = try Fields(decoder)
    first = try fields.count("first", atLeast: 0) ?? 0
    calls = try fields.count("calls", atLeast: 1) ?? 1
    logitIds = try fields.get("logit_ids")
  }
}

/// A JSON object's members by name. Synthesized decoding has no defaults for absent keys.
private final class Fields {
  private struct Key: CodingKey {
    let stringValue: String
    var intValue: Int? { nil }
    init(stringValue: String) { self.stringValue = stringValue }
    init?(intValue: Int) { nil }
  }

  private let members: KeyedDecodingContainer<Key>
  /// The names that `get` has been asked for.
  private(set) var asked: Set<String> = []

  init(_ decoder: Decoder) throws { members = try decoder.container(keyedBy: Key.self) }

  func get<T: Decodable>(_ name: String) throws -> T? {
    asked.insert(name)
    return try members.decodeIfPresent(T.self, forKey: Key(stringValue: name))
  }

  func present(among names: Set<String>) -> [String] {
    names.filter { members.contains(Key(stringValue: $0)) }.sorted()
  }

  func require<T: Decodable>(_ name: String) throws -> T {
    try members.decode(T.self, forKey: Key(stringValue: name))
  }

  func count(_ name: String, atLeast least: Int) throws -> Int? {
    let value: Int? = try get(name)
    if let value, value < least { throw Failure(.job, "\(name) is \(value), but must be at least \(least).") }
    return value
  }
}
