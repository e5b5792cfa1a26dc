import CryptoKit
import Foundation
import UIKit

/// Made on the main thread, then used from the round's.
final class IPhone: Phone {
  /// If an alert keeps the app from becoming active, the round runs anyway and its reply says so.
  private static let activationTimeout = 5.0
  private static let launchAnimation = 0.5

  private let becameActive = DispatchSemaphore(value: 0)
  /// Read and written on the main thread only.
  private var wasInterrupted = false

  init() {
    let center = NotificationCenter.default
    _ = center.addObserver(forName: UIApplication.didBecomeActiveNotification, object: nil, queue: .main) { _ in
      self.becameActive.signal()
    }
    _ = center.addObserver(forName: UIApplication.willResignActiveNotification, object: nil, queue: .main) { _ in
      self.wasInterrupted = true
    }
  }

  func waitUntilInFront() {
    _ = becameActive.wait(timeout: .now() + Self.activationTimeout)
    Thread.sleep(forTimeInterval: Self.launchAnimation)
  }

  func reading() -> Reading {
    DispatchQueue.main.sync {
      let battery = UIDevice.current.batteryState
      return Reading(
        heat: Reading.Heat(rawValue: ProcessInfo.processInfo.thermalState.rawValue),
        lowPower: ProcessInfo.processInfo.isLowPowerModeEnabled,
        batteryLevel: Double(UIDevice.current.batteryLevel),
        charging: battery == .unknown ? nil : battery != .unplugged,
        alwaysInFront: UIApplication.shared.applicationState == .active && !wasInterrupted)
    }
  }

  func memory() -> Memory? {
    var info = task_vm_info_data_t()
    let words = MemoryLayout<task_vm_info_data_t>.size / MemoryLayout<integer_t>.size
    var count = mach_msg_type_number_t(words)
    let status = withUnsafeMutablePointer(to: &info) { pointer in
      pointer.withMemoryRebound(to: integer_t.self, capacity: words) {
        task_info(mach_task_self_, task_flavor_t(TASK_VM_INFO), $0, &count)
      }
    }
    guard status == KERN_SUCCESS else { return nil }
    return Memory(
      resident: Int(info.resident_size), peakResident: Int(info.resident_size_peak), ofFiles: Int(info.external),
      footprint: Int(info.phys_footprint), peakFootprint: Int(info.ledger_phys_footprint_peak),
      compressed: Int(info.compressed), remaining: Int(clamping: info.limit_bytes_remaining))
  }

  func sha256(of file: URL) throws -> String {
    let handle = try FileHandle(forReadingFrom: file)
    defer { try? handle.close() }
    var hash = SHA256()
    while let block = try draining({ try handle.read(upToCount: 8 << 20) }), !block.isEmpty {
      hash.update(data: block)
    }
    return hash.finalize().map { String(format: "%02x", $0) }.joined()
  }
}
