import Foundation

/// The calls of a `score` job. The first dimension of each input counts them, and so does that of each output.
struct Scoring {
  let job: ScoreJob
  let inputs: [Argument]
  let logitIds: RawTensor?

  /// The joined outputs, and the time of each call.
  func run(_ model: TensorModel) throws -> (outputs: [RawTensor?], times: [UInt64]) {
    var joined: [RawTensor?] = []
    var times: [UInt64] = []
    for call in job.first..<job.first + job.calls {
      let outputs = try draining { () throws -> [RawTensor?] in
        model.set(inputs: try inputs.map { try $0.slice(call) })
        times.append(try timed(model.call))
        let outputs = try model.outputs()
        guard let logitIds else { return outputs }
        return try reduce(outputs.first.flatMap { $0 }?.floats() ?? [], at: logitIds.slice(call))
      }
      if call == job.first {
        joined = outputs.map { $0.map { RawTensor(dtype: $0.dtype, shape: [0] + $0.shape, data: Data()) } }
      }
      for (index, output) in outputs.enumerated() { try joined[index]?.append(output) }
    }
    return (joined, times)
  }

  /// The logits' log-sum-exp and argmax, and their values at `ids`.
  private func reduce(_ logits: [Float], at ids: RawTensor) throws -> [RawTensor?] {
    let places: [Int32] = ids.elements()
    guard !logits.isEmpty, places.allSatisfy({ logits.indices.contains(Int($0)) }) else {
      throw Failure(.run, "The model's first output does not hold a logit for each id.")
    }
    var best = 0
    for index in logits.indices where logits[index] > logits[best] { best = index }
    let largest = logits[best]
    var sum = 0.0
    for logit in logits { sum += Double(expf(logit - largest)) }
    return [
      RawTensor(.float64, elements: [Double(largest) + log(sum), Double(best)]),
      RawTensor(.float32, elements: places.map { logits[Int($0)] }),
    ]
  }
}

extension Argument {
  fileprivate func slice(_ index: Int) throws -> Argument {
    guard case .tensor(let tensor) = self else { return self }
    return .tensor(try tensor.slice(index))
  }
}

extension RawTensor {
  fileprivate init<Element>(_ dtype: DType, elements: [Element]) {
    self.init(dtype: dtype, shape: [elements.count], data: elements.withUnsafeBytes { Data($0) })
  }

  fileprivate func elements<Element>() -> [Element] {
    let count = data.count / MemoryLayout<Element>.size
    return Array(unsafeUninitializedCapacity: count) { buffer, initialized in
      _ = data.copyBytes(to: buffer)
      initialized = count
    }
  }

  /// Empty unless it holds floats of at most 32 bits.
  fileprivate func floats() -> [Float] {
    switch dtype {
    case .float32: return elements()
    case .float16: return (elements() as [UInt16]).map { Float(Float16(bitPattern: $0)) }
    case .bfloat16: return (elements() as [UInt16]).map { Float(bitPattern: UInt32($0) << 16) }
    default: return []
    }
  }

  fileprivate func slice(_ index: Int) throws -> RawTensor {
    guard index < shape.first ?? 0 else { throw Failure(.run, "An input holds nothing for call \(index).") }
    let size = data.count / shape[0]
    return RawTensor(dtype: dtype, shape: Array(shape.dropFirst()), data: data.subdata(in: index * size..<(index + 1) * size))
  }

  fileprivate mutating func append(_ slice: RawTensor?) throws {
    guard let slice, slice.shape[...] == shape.dropFirst() else {
      throw Failure(.run, "An output changed its shape between calls.")
    }
    data.append(slice.data)
    shape[0] += 1
  }
}
