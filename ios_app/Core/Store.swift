import Foundation

/// The app's files. `devicectl` can copy and list, but not hash, rename or delete, so the app does those.
struct Store {
  /// The data container. Its path changes with each install, so the host's paths are relative to it.
  let container: URL

  private var root: URL { resolve("Documents/pocketbench") }
  private func folder(_ name: String) -> URL { root.appendingPathComponent(name) }

  func resolve(_ path: String) -> URL {
    path.hasPrefix("/") ? URL(fileURLWithPath: path) : container.appendingPathComponent(path)
  }

  /// Take the job, and remove what earlier jobs and interrupted copies left.
  func takeJob(id: String) throws -> Data {
    defer { for name in ["jobs", "replies", "incoming"] { try? FileManager.default.removeItem(at: folder(name)) } }
    return try Data(contentsOf: folder("jobs").appendingPathComponent("\(id).json"))
  }

  /// The file appears whole or not at all.
  func writeReplyFile(_ data: Data, named name: String) throws {
    try create(folder("replies"))
    try data.write(to: folder("replies").appendingPathComponent(name), options: .atomic)
  }

  /// Move each file of `incoming/<hash>` to `files/<hash>` if that is its hash, and drop the rest.
  func admit(hash: String, phone: Phone) throws {
    let files = FileManager.default
    defer { try? files.removeItem(at: folder("incoming")) }
    let source = folder("incoming").appendingPathComponent(hash)
    let target = folder("files").appendingPathComponent(hash)
    for name in try files.contentsOfDirectory(atPath: source.path) {
      let file = source.appendingPathComponent(name)
      guard try phone.sha256(of: file) == hash else { continue }
      try create(target)
      try? files.removeItem(at: target.appendingPathComponent(name))
      try files.moveItem(at: file, to: target.appendingPathComponent(name))
    }
  }

  /// Remove our files, and the models that Core ML has compiled from them.
  func clean() throws {
    for path in [root, resolve("Library/Caches/executorchcoreml"), resolve("Library/Application Support/executorchcoreml")]
    where FileManager.default.fileExists(atPath: path.path) {
      try FileManager.default.removeItem(at: path)
    }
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
