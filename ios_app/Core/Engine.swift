import Foundation

/// The runtime, as a round sees it.
protocol Engine {
  /// Turn a job's inputs into the runtime's values. Nothing is loaded yet.
  func model(path: String, dataFiles: [String], method: String, mode: Job.LoadMode, inputs: [Argument]) -> TensorModel
  func textModel(path: String, tokenizer: String, job: LlmJob) -> TextModel
  /// `tensor` holds the media's data, as uint8 or float32, in at least three dimensions.
  func multimodalModel(path: String, tokenizer: String, job: LlmJob, media: Media, tensor: RawTensor) -> TextModel
}

protocol TensorModel: AnyObject {
  func load() throws
  /// The next calls take these.
  func set(inputs: [Argument])
  func call() throws
  /// Copies of the last call's outputs, which the next call would overwrite. Nil for one that is not numeric.
  func outputs() throws -> [RawTensor?]
}

protocol TextModel: AnyObject {
  func load() throws
  func reset()
  /// Greedy and without echo. `onToken` is called once for each token.
  func generate(onToken: @escaping (String) -> Void) throws
}

enum Argument {
  case tensor(RawTensor)
  case int(Int)
  case double(Double)
  case bool(Bool)
}

struct RuntimeFailure: Swift.Error {
  let message: String
  /// ExecuTorch's error code, where there is one.
  let code: Int?
}
