import Foundation

/// The reply file. `orchestrator/base/protocol.py` defines each field; what iOS cannot know is left out.
struct Reply: Encodable {
  var version = Job.supportedVersion
  var jobId: String
  var buildId: String
  var status = "ok"
  var error: Failure?
  var honoured: [String] = []
  var runtimeVersion: String?

  var loadNs: UInt64?
  var firstNs: UInt64?
  var warmupNs: [UInt64] = []
  var batch = 1
  var samplesNs: [UInt64] = []
  var callers: [Caller] = []
  var generations: [Generation] = []

  var peakMemoryBytes: Int?
  var memoryCounted: [String] = []
  var unreclaimableMemoryBytes: Int?
  var swappedMemoryBytes: Int?
  var memoryLimitBytes: Int?
  var loadMemoryBytes: Int?
  var runMemoryBytes: Int?
  var firstOutputs: [Output] = []
  var lastOutputs: [Output] = []
  var environment = Environment()

  func encoded() throws -> Data {
    let encoder = JSONEncoder()
    encoder.keyEncodingStrategy = .convertToSnakeCase
    return try encoder.encode(self)
  }
}

struct Failure: Swift.Error, Encodable {
  enum Stage: String, Encodable { case job, load, run, save }

  let stage: Stage
  let message: String
  let code: Int?

  init(_ stage: Stage, _ message: String, code: Int? = nil) {
    self.stage = stage
    self.message = message
    self.code = code
  }

  init(_ stage: Stage, from error: Swift.Error) {
    switch error {
    case let failure as Failure: self = failure
    case let failure as RuntimeFailure: self.init(stage, failure.message, code: failure.code)
    case is DecodingError: self.init(stage, "The job is malformed: \(error)")
    default: self.init(stage, error.localizedDescription)
    }
  }
}

/// Run `body`, and blame `stage` for what it throws.
func during<T>(_ stage: Failure.Stage, _ body: () throws -> T) throws -> T {
  do { return try body() } catch { throw Failure(stage, from: error) }
}

struct Output: Encodable {
  static let notNumeric = Output(dtype: "none", shape: [], crc32: 0)

  var dtype: String
  var shape: [Int]
  var crc32: UInt32
  var nonFinite = 0
  var nan = 0
  var absSum = 0.0
  var file: String?
}

/// There are no token counts: the Swift runner has no stats, and calls back once for each token.
struct Generation: Encodable {
  let callbacksNs: [UInt64]
  let endNs: UInt64
  let text: String
  let multimodal: Bool
}

struct Caller: Encodable {
  let samplesNs: [UInt64]
  let startNs: UInt64
  let endNs: UInt64
}

struct Environment: Encodable {
  var majorFaults: Int?
  var inFront: Bool?
  var debuggable: Bool?
  var thermalStatus: Int?
  var powerSaving: Bool?
  var batteryPercent: Double?
  var charging: Bool?
}
