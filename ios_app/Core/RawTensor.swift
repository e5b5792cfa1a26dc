import Foundation

enum DType: String, Decodable, CaseIterable {
  case bool, uint8, int8, uint16, int16, uint32, int32, uint64, int64, float16, bfloat16, float32, float64

  var size: Int {
    switch self {
    case .bool, .uint8, .int8: return 1
    case .uint16, .int16, .float16, .bfloat16: return 2
    case .uint32, .int32, .float32: return 4
    case .uint64, .int64, .float64: return 8
    }
  }
}

/// Little-endian bytes, as every Apple processor holds them.
struct RawTensor {
  let dtype: DType
  var shape: [Int]
  var data: Data

  func summary() -> Output {
    var output = Output(dtype: dtype.rawValue, shape: shape, crc32: crc32(data))
    func add<Element: FixedWidthInteger>(_ type: Element.Type, _ value: (Element) -> Double = { Double($0) }) {
      data.withUnsafeBytes { (bytes: UnsafeRawBufferPointer) in
        for offset in stride(from: 0, to: bytes.count, by: dtype.size) {
          let number = value(bytes.loadUnaligned(fromByteOffset: offset, as: type))
          if number.isFinite { output.absSum += abs(number) } else { output.nonFinite += 1 }
          if number.isNaN { output.nan += 1 }
        }
      }
    }
    switch dtype {
    case .bool, .uint8: add(UInt8.self)
    case .int8: add(Int8.self)
    case .uint16: add(UInt16.self)
    case .int16: add(Int16.self)
    case .uint32: add(UInt32.self)
    case .int32: add(Int32.self)
    case .uint64: add(UInt64.self)
    case .int64: add(Int64.self)
    case .float16: add(UInt16.self) { Double(Float16(bitPattern: $0)) }
    case .bfloat16: add(UInt16.self) { Double(Float(bitPattern: UInt32($0) << 16)) }
    case .float32: add(UInt32.self) { Double(Float(bitPattern: $0)) }
    case .float64: add(UInt64.self) { Double(bitPattern: $0) }
    }
    // Finite doubles can sum to infinity, which JSON cannot hold.
    output.absSum = min(output.absSum, .greatestFiniteMagnitude)
    return output
  }
}

extension RawTensor {
  /// The size is checked here because the runtime aborts on data that is too short.
  init(dtype: DType, shape: [Int], file: URL, mapped: Bool) throws {
    let data = try Data(contentsOf: file, options: mapped ? .alwaysMapped : [])
    let expected = shape.reduce(Double(dtype.size)) { $0 * Double($1) }
    guard shape.allSatisfy({ $0 >= 0 }), Double(data.count) == expected else {
      throw Failure(.job, "\(file.lastPathComponent) has \(data.count) bytes, which is not a \(dtype) tensor of \(shape).")
    }
    self.init(dtype: dtype, shape: shape, data: data)
  }

  init<Scalar>(_ dtype: DType, scalar: Scalar) {
    self.init(dtype: dtype, shape: [], data: withUnsafeBytes(of: scalar) { Data($0) })
  }
}

/// zlib's CRC-32, which Foundation does not offer.
private func crc32(_ data: Data) -> UInt32 {
  let table: [UInt32] = (0..<256).map { (byte: UInt32) in
    (0..<8).reduce(byte) { (crc: UInt32, _: Int) in crc & 1 == 1 ? 0xEDB8_8320 ^ (crc >> 1) : crc >> 1 }
  }
  var crc = UInt32.max
  data.withUnsafeBytes { (bytes: UnsafeRawBufferPointer) in
    for byte in bytes { crc = table[Int(UInt8(truncatingIfNeeded: crc) ^ byte)] ^ (crc >> 8) }
  }
  return ~crc
}
