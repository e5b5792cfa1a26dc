import Foundation

/// What one launch of the app does, by its arguments: `job ID`, `admit HASH NAME`, `remove HASH...`, `clean`
/// or `fill-memory`.
struct Launch {
  /// The app's Info.plist.
  let info: [String: Any]
  let engine: Engine
  let phone: Phone
  let store: Store

  /// Returns the exit code. A job that fails still exits with 0, since its reply says so.
  func run(_ arguments: [String]) -> Int32 {
    do {
      switch (arguments.first, arguments.count) {
      case ("job", 2): try answer(jobId: arguments[1])
      case ("admit", 3): try store.admit(hash: arguments[1], name: text(base64: arguments[2]), phone: phone)
      case ("remove", 2...): try store.remove(hashes: Set(arguments.dropFirst()))
      case ("clean", 1): try store.clean()
      case ("fill-memory", 1): fillMemory()
      default: throw Failure(.job, "Unknown arguments: \(arguments)")
      }
      return 0
    } catch {
      FileHandle.standardError.write(Data("pocketbench: \(Failure(.save, from: error).message)\n".utf8))
      return 1
    }
  }

  private func answer(jobId: String) throws {
    silenceStandardOutput()
    var reply = Reply(jobId: jobId, buildId: info["CFBundleVersion"] as? String ?? "unknown")
    reply.runtimeVersion = info["PocketbenchRuntimeVersion"] as? String
    let start = phone.reading()
    do {
      let job = try Job.read(store.takeJob(id: jobId))
      try Round(job: job, engine: engine, phone: phone, store: store).run(into: &reply)
      reply.honoured = job.knownKeys
    } catch {
      // A failed round carries no times, so that none can be taken for a result.
      reply = Reply(
        jobId: jobId, buildId: reply.buildId, status: "error", error: Failure(.job, from: error),
        runtimeVersion: reply.runtimeVersion)
    }
    reply.environment.record(start: start, end: phone.reading())
    try store.writeReplyFile(reply.encoded(), named: "\(jobId).json")
  }

  /// A file's name travels in Base64, since devicectl could take one such as `-x.pte` for an option.
  private func text(base64: String) throws -> String {
    guard let data = Data(base64Encoded: base64) else { throw Failure(.job, "\(base64) is not Base64.") }
    return String(decoding: data, as: UTF8.self)
  }

  /// For the self-test, which needs to see how iOS ends an app that is over its memory limit.
  private func fillMemory() {
    let block = 32 << 20
    var held: [Data] = []
    while UInt64(held.count * block) < ProcessInfo.processInfo.physicalMemory {
      held.append(Data(repeating: 1, count: block))
      Thread.sleep(forTimeInterval: 0.01)
    }
  }

  /// The LLM runner prints and flushes every token, which would time the console's cable to the Mac.
  private func silenceStandardOutput() {
    let null = open("/dev/null", O_WRONLY)
    if null >= 0 { dup2(null, STDOUT_FILENO) }
  }
}
