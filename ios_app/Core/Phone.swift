import Foundation

/// What needs more than Foundation.
protocol Phone {
  func memory() -> Memory?
  func reading() -> Reading
  /// In lowercase hex.
  func sha256(of file: URL) throws -> String
}

struct Memory {
  let resident: Int
  let peakResident: Int
  /// The resident pages of files, which the system can drop.
  let ofFiles: Int
  /// What iOS holds against the app's limit: its dirty, compressed and GPU memory, and no page of `ofFiles`.
  let footprint: Int
  let peakFootprint: Int
  let compressed: Int
  /// How much the footprint may still grow. It is 0 where there is no limit, as in a simulator.
  let remaining: Int
}

extension Reply {
  /// Keep the most that any reading showed. iOS remembers the peak of each part, but not that of their sum.
  /// `idle` is the reading from before the load.
  mutating func note(_ memory: Memory?, since idle: Memory?) {
    guard let memory else { return }
    let unreclaimable = max(unreclaimableMemoryBytes ?? 0, memory.footprint, memory.peakFootprint)
    unreclaimableMemoryBytes = unreclaimable
    peakMemoryBytes = max(peakMemoryBytes ?? 0, memory.peakResident, memory.footprint + memory.ofFiles, unreclaimable)
    swappedMemoryBytes = max(swappedMemoryBytes ?? 0, memory.compressed - (idle?.compressed ?? 0))
    memoryCounted = ["resident", "swapped", "gpu"]
    if memory.remaining > 0 { memoryLimitBytes = memory.footprint + memory.remaining }
  }
}

struct Reading {
  /// `ProcessInfo.ThermalState`, by its raw values.
  enum Heat: Int {
    case nominal, fair, serious, critical

    /// On the protocol's scale, where these are called none, light, severe and critical.
    var status: Int { [0, 1, 3, 4][rawValue] }
  }

  var heat: Heat?
  var lowPower: Bool?
  /// From 0 to 1; iOS gives -1 when it does not know.
  var batteryLevel: Double
  var charging: Bool?
  /// The app is active, and has been since it first was.
  var alwaysInFront: Bool
}

extension Environment {
  mutating func record(start: Reading, end: Reading) {
    inFront = start.alwaysInFront && end.alwaysInFront
    thermalStatus = [start.heat, end.heat].compactMap { $0?.status }.max()
    powerSaving = start.lowPower == true ? true : end.lowPower
    batteryPercent = (0...1).contains(end.batteryLevel) ? (end.batteryLevel * 100).rounded() : nil
    charging = end.charging
    // Every development-signed app admits a debugger at no cost. What slows it is an unoptimized build.
    #if DEBUG
      debuggable = true
    #else
      debuggable = false
    #endif
  }
}
