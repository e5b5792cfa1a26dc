// In place of ios_app/App, which needs UIKit: the same launch, on a phone whose readings the test sets.
import Foundation
import NativeLayer

struct LabPhone: Phone {
  let state: URL
  /// `compressed_bytes` are added from the second reading on, as if the load had caused them.
  static var wasRead = false

  func memory() -> Memory? {
    let answers = Connection.all.compactMap { try? $0.request(["op": "memory"]).0 }
    let status = try! String(contentsOfFile: "/proc/self/status", encoding: .utf8).split(separator: "\n")
    func bytes(_ own: String) -> Int { 1024 * Int(status.first { $0.hasPrefix(own) }!.filter(\.isNumber))! }
    func total(_ own: String, _ native: String) -> Int {
      answers.reduce(bytes(own)) { $0 + ($1[native] as! Int) }
    }
    let values = try! JSONSerialization.jsonObject(with: Data(contentsOf: state)) as! [String: Any]
    func size(_ name: String) -> Int { values[name] as? Int ?? 0 }
    let compressed = size("idle_compressed_bytes") + (Self.wasRead ? size("compressed_bytes") : 0)
    Self.wasRead = true
    let footprint = total("RssAnon", "resident_bytes") + compressed + size("gpu_bytes")
    return Memory(
      resident: total("VmRSS", "resident_bytes"), peakResident: total("VmHWM", "peak_bytes"),
      ofFiles: bytes("RssFile"), footprint: footprint, peakFootprint: footprint, compressed: compressed,
      remaining: max(0, (values["memory_limit"] as? Int ?? 0) - footprint))
  }

  func reading() -> Reading {
    let values = try! JSONSerialization.jsonObject(with: Data(contentsOf: state)) as! [String: Any]
    return Reading(
      heat: Reading.Heat(rawValue: values["thermal_state"] as! Int), lowPower: values["low_power"] as? Bool,
      batteryLevel: values["battery_level"] as! Double, charging: values["charging"] as? Bool,
      alwaysInFront: values["in_front"] as! Bool)
  }

  func sha256(of file: URL) throws -> String {
    setenv("LAB_FILE", file.path, 1)
    let output = popen("sha256sum < \"$LAB_FILE\"", "r")!
    defer { pclose(output) }
    var hex = [UInt8](repeating: 0, count: 64)
    fread(&hex, 1, hex.count, output)
    return String(decoding: hex, as: UTF8.self)
  }
}

func place(_ name: String) -> URL { URL(fileURLWithPath: ProcessInfo.processInfo.environment[name]!) }

let info = try PropertyListSerialization.propertyList(from: Data(contentsOf: place("LAB_INFO_PLIST")), format: nil)
startWorker {
  let launch = Launch(
    info: info as! [String: Any], engine: ExecuTorchEngine(), phone: LabPhone(state: place("LAB_PHONE_STATE")),
    store: Store(container: place("LAB_CONTAINER")))
  _exit(launch.run(Array(CommandLine.arguments.dropFirst())))
}
dispatchMain()
