// A connection to tests/lab/native, which holds the real ExecuTorch runtime.
import Foundation

public final class Connection {
  public typealias Message = [String: Any]

  /// Every connection so far. Their processes hold the memory that a real app would hold itself.
  public private(set) static var all: [Connection] = []

  private let handle: FileHandle
  private let domain: String

  public init(errorDomain: String) {
    let descriptor = socket(AF_UNIX, Int32(SOCK_STREAM.rawValue), 0)
    var address = sockaddr_un()
    address.sun_family = sa_family_t(AF_UNIX)
    let path = ProcessInfo.processInfo.environment["LAB_NATIVE_SOCKET"]!
    withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
    let status = withUnsafeBytes(of: address) {
      connect(descriptor, $0.baseAddress!.assumingMemoryBound(to: sockaddr.self), socklen_t($0.count))
    }
    precondition(status == 0, "the native layer is not at \(path)")
    handle = FileHandle(fileDescriptor: descriptor)
    domain = errorDomain
    _ = try? request(["op": "hello"])
    Self.all.append(self)
  }

  @discardableResult
  public func request(_ message: Message, _ bytes: Data = Data()) throws -> (Message, Data) {
    var frame = Data()
    for part in [try JSONSerialization.data(withJSONObject: message), bytes] {
      withUnsafeBytes(of: UInt32(part.count).bigEndian) { frame.append(contentsOf: $0) }
      frame.append(part)
    }
    try handle.write(contentsOf: frame)
    let answer = try JSONSerialization.jsonObject(with: part()) as! Message
    let payload = part()
    if answer["ok"] as? Bool == false {
      // The release frameworks keep no log, so the runtime's own words never reach the app.
      throw NSError(domain: domain, code: answer["code"] as! Int, userInfo: [NSLocalizedDescriptionKey: "Runtime error"])
    }
    return (answer, payload)
  }

  private func part() -> Data {
    read(Int(read(4).withUnsafeBytes { UInt32(bigEndian: $0.loadUnaligned(as: UInt32.self)) }))
  }

  private func read(_ count: Int) -> Data {
    var data = Data()
    while data.count < count {
      // The runtime aborted, which on a phone takes the app with it.
      guard let block = try? handle.read(upToCount: count - data.count), !block.isEmpty else { abort() }
      data.append(block)
    }
    return data
  }
}
