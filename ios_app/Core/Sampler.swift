import Foundation

/// Nanoseconds on a monotonic clock.
func now() -> UInt64 { DispatchTime.now().uptimeNanoseconds }

func timed(_ body: () throws -> Void) rethrows -> UInt64 {
  let start = now()
  try body()
  return now() - start
}

func pause(nanoseconds: UInt64) {
  if nanoseconds > 0 { Thread.sleep(forTimeInterval: Double(nanoseconds) / 1e9) }
}

/// A thread for timed work: on the fast cores, and with more than the 512 KB of stack that is the default.
func startWorker(_ body: @escaping () -> Void) {
  let thread = Thread { body() }
  thread.qualityOfService = .userInteractive
  thread.stackSize = 16 << 20
  thread.start()
}

/// Free what Objective-C deferred, so that memory does not grow with the number of calls.
func draining<T>(_ body: () throws -> T) rethrows -> T {
  #if canImport(ObjectiveC)
    return try autoreleasepool(invoking: body)
  #else
    return try body()
  #endif
}

/// A job's counts, budgets, pauses and cache wipes, for one thread.
final class Sampler {
  private static let wipeStride = 32

  private let job: Job
  private let wiped: UnsafeMutableBufferPointer<UInt8>

  init(_ job: Job) {
    self.job = job
    wiped = .allocate(capacity: job.wipeCacheBytes)
    // Not zeros, whose pages would not be resident yet and would later count as the model's memory.
    wiped.initialize(repeating: 1)
  }

  deinit { wiped.deallocate() }

  func warmUp(_ call: () throws -> UInt64) rethrows -> [UInt64] {
    var times: [UInt64] = []
    let start = now()
    while times.count < job.warmup, now() - start < job.warmupBudgetNs ?? .max {
      times.append(try draining(call))
    }
    return times
  }

  func pauseBeforeRun() { pause(nanoseconds: job.sleepBeforeRunNs) }

  func samples<Sample>(_ take: () throws -> Sample) rethrows -> [Sample] {
    var samples: [Sample] = []
    let start = now()
    func wantsMore() -> Bool { samples.count < job.iterations && now() - start < job.budgetNs ?? .max }
    repeat {
      wipeCaches()
      samples.append(try draining(take))
      if wantsMore() { pause(nanoseconds: job.sleepBetweenIterationsNs) }
    } while wantsMore()
    return samples
  }

  private func wipeCaches() {
    for index in stride(from: 0, to: wiped.count, by: Self.wipeStride) { wiped[index] &+= 1 }
  }
}
