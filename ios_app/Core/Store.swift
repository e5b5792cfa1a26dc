import Foundation

/// The app's files. `devicectl` can copy and list, but not hash, rename or delete, so the app does those.
/// A folder that it makes belongs to root, so the host puts its files straight into `Documents`, and the app
/// makes every folder. `orchestrator/platforms/ios/layout.py` must agree.
struct Store {
  private static let prefix = "pocketbench"
  private static let jobPrefix = "\(prefix)-job-"
  private static let incomingPrefix = "\(prefix)-incoming-"

  /// The data container. Its path changes with each install, so the host's paths are relative to it.
  let container: URL

  private var documents: URL { resolve("Documents") }
  /// Not plain `pocketbench`: on some phones that name is taken by a folder of root's.
  private var root: URL { documents.appendingPathComponent("\(Self.prefix)-store") }
  private var stored: URL { root.appendingPathComponent("files") }
  private var replies: URL { root.appendingPathComponent("replies") }

  func resolve(_ path: String) -> URL {
    path.hasPrefix("/") ? URL(fileURLWithPath: path) : container.appendingPathComponent(path)
  }

  /// Take the job, and remove what earlier jobs and interrupted copies left.
  func takeJob(id: String) throws -> Data {
    defer { removeLeftovers() }
    return try Data(contentsOf: documents.appendingPathComponent("\(Self.jobPrefix)\(id).json"))
  }

  /// The file appears whole or not at all.
  func writeReplyFile(_ data: Data, named name: String) throws {
    try create(replies)
    try data.write(to: replies.appendingPathComponent(name), options: .atomic)
  }

  /// Move the incoming file to `files/<hash>/<name>` if that is its hash, and otherwise drop it.
  func admit(hash: String, name: String, phone: Phone) throws {
    let files = FileManager.default
    defer { for leftover in entries(Self.incomingPrefix) { try? files.removeItem(at: leftover) } }
    let source = documents.appendingPathComponent(Self.incomingPrefix + hash)
    guard try phone.sha256(of: source) == hash else { return }
    let folder = stored.appendingPathComponent(hash)
    try create(folder)
    try? files.removeItem(at: folder.appendingPathComponent(name))
    try files.moveItem(at: source, to: folder.appendingPathComponent(name))
  }

  /// Remove the stored files that have these hashes, and the last job's outputs.
  func remove(hashes: Set<String>) throws {
    removeLeftovers()
    let present = (try? FileManager.default.contentsOfDirectory(atPath: stored.path)) ?? []
    for hash in hashes.intersection(present) {
      try FileManager.default.removeItem(at: stored.appendingPathComponent(hash))
    }
  }

  /// Remove our files, and the models that Core ML has compiled from them. No app can empty a folder of
  /// root's, so that is left, and the host reports it.
  func clean() throws {
    let compiled = ["Library/Caches/executorchcoreml", "Library/Application Support/executorchcoreml"].map(resolve)
    for path in entries(Self.prefix) + compiled {
      var isFolder: ObjCBool = false
      guard FileManager.default.fileExists(atPath: path.path, isDirectory: &isFolder) else { continue }
      if isFolder.boolValue && !FileManager.default.isWritableFile(atPath: path.path) { continue }
      try FileManager.default.removeItem(at: path)
    }
  }

  private func removeLeftovers() {
    for leftover in entries(Self.jobPrefix) + entries(Self.incomingPrefix) + [replies] {
      try? FileManager.default.removeItem(at: leftover)
    }
  }

  /// What lies in `Documents` under a name that starts so.
  private func entries(_ start: String) -> [URL] {
    let names = (try? FileManager.default.contentsOfDirectory(atPath: documents.path)) ?? []
    return names.filter { $0.hasPrefix(start) }.map { documents.appendingPathComponent($0) }
  }

  private func create(_ folder: URL) throws {
    try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)
    #if canImport(Darwin)
      // Gigabytes of models have no place in the owner's iCloud backup.
      var values = URLResourceValues()
      values.isExcludedFromBackup = true
      var excluded = root
      try? excluded.setResourceValues(values)
    #endif
  }
}
