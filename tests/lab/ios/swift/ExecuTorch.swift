// A stand-in for the ExecuTorch framework, as Swift sees it. Each public declaration is one of upstream's
// (extension/apple/ExecuTorch/Exported), under the name that the Objective-C importer or the overlay gives it.
// The comment above it is the upstream spelling, which test_ios_declarations.py looks up in a checkout.
import Foundation
import NativeLayer

// upstream: typedef NS_ENUM(int8_t, ExecuTorchDataType)
// upstream: } NS_SWIFT_NAME(DataType);
public enum DataType: Int8, CaseIterable {
  // upstream: ExecuTorchDataTypeByte, ExecuTorchDataTypeChar, ExecuTorchDataTypeShort, ExecuTorchDataTypeInt,
  // upstream: ExecuTorchDataTypeLong, ExecuTorchDataTypeHalf, ExecuTorchDataTypeFloat, ExecuTorchDataTypeDouble,
  case byte, char, short, int, long, half, float, double
  // upstream: ExecuTorchDataTypeBool,
  case bool = 11
  // upstream: ExecuTorchDataTypeBFloat16,
  case bFloat16 = 15
  // upstream: ExecuTorchDataTypeUInt16, ExecuTorchDataTypeUInt32, ExecuTorchDataTypeUInt64,
  case uInt16 = 27, uInt32, uInt64

  var wire: (name: String, size: Int) {
    switch self {
    case .byte: return ("uint8", 1)
    case .char: return ("int8", 1)
    case .short: return ("int16", 2)
    case .int: return ("int32", 4)
    case .long: return ("int64", 8)
    case .half: return ("float16", 2)
    case .float: return ("float32", 4)
    case .double: return ("float64", 8)
    case .bool: return ("bool", 1)
    case .bFloat16: return ("bfloat16", 2)
    case .uInt16: return ("uint16", 2)
    case .uInt32: return ("uint32", 4)
    case .uInt64: return ("uint64", 8)
    }
  }
}

// upstream: ExecuTorchShapeDynamismStatic, ExecuTorchShapeDynamismDynamicBound, ExecuTorchShapeDynamismDynamicUnbound,
// upstream: } NS_SWIFT_NAME(ShapeDynamism);
public enum ShapeDynamism: UInt8 { case `static`, dynamicBound, dynamicUnbound }

// upstream: ExecuTorchModuleLoadModeFile = 0, ExecuTorchModuleLoadModeMmap, ExecuTorchModuleLoadModeMmapUseMlock,
// upstream: ExecuTorchModuleLoadModeMmapUseMlockIgnoreErrors, } NS_SWIFT_NAME(ModuleLoadMode);
public enum ModuleLoadMode: Int { case file, mmap, mmapUseMlock, mmapUseMlockIgnoreErrors }

// upstream: NS_SWIFT_NAME(AnyTensor)
public final class AnyTensor: NSObject {
  // upstream: @property(nonatomic, readonly) ExecuTorchDataType dataType;
  public let dataType: DataType
  // upstream: var shape: [Int] {
  public let shape: [Int]
  // upstream: var count: Int {
  public var count: Int { shape.reduce(1, *) }
  var data: Data

  // upstream: convenience init( data: Data, shape: [Int], strides: [Int] = [], dimensionOrder: [Int] = [],
  // upstream: dataType: DataType, shapeDynamism: ShapeDynamism = .dynamicBound )
  public init(
    data: Data, shape: [Int], strides: [Int] = [], dimensionOrder: [Int] = [], dataType: DataType,
    shapeDynamism: ShapeDynamism = .dynamicBound
  ) {
    let size = shape.reduce(dataType.wire.size, *)
    if data.count < size { abort() }
    self.data = data.prefix(size)
    self.shape = shape
    self.dataType = dataType
  }

  // upstream: - (void)bytesWithHandler:(NS_NOESCAPE void (^)(const void *pointer, NSInteger count,
  // upstream: ExecuTorchDataType dataType))handler NS_SWIFT_NAME(bytes(_:));
  public func bytes(_ handler: (UnsafeRawPointer, Int, DataType) -> Void) {
    data.withUnsafeBytes { handler($0.baseAddress!, count, dataType) }
  }
}

// upstream: NS_SWIFT_NAME(Value)
public final class Value: NSObject {
  let content: Any
  init(content: Any) { self.content = content }

  // upstream: var anyTensor: AnyTensor? {
  public var anyTensor: AnyTensor? { content as? AnyTensor }
  // upstream: @property(nonatomic, readonly) BOOL isBoolean;
  public var isBoolean: Bool { type(of: content) == Bool.self }
  // upstream: @property(nonatomic, readonly) BOOL isInteger;
  public var isInteger: Bool { type(of: content) == Int.self }
  // upstream: @property(nonatomic, readonly) BOOL isDouble;
  public var isDouble: Bool { type(of: content) == Double.self }
}

// upstream: public protocol ValueConvertible { func asValue() -> Value }
public protocol ValueConvertible { func asValue() -> Value }
// upstream: public protocol ValueConstructible { static func from(_ value: Value) throws -> Self }
public protocol ValueConstructible { static func from(_ value: Value) throws -> Self }
// upstream: public protocol ValueSequenceConstructible { static func from(_ values: [Value]) throws -> Self }
public protocol ValueSequenceConstructible { static func from(_ values: [Value]) throws -> Self }

// upstream: extension ValueSequenceConstructible where Self: ValueConstructible {
extension ValueSequenceConstructible where Self: ValueConstructible {
  public static func from(_ values: [Value]) throws -> Self { try from(values[0]) }
}
// upstream: extension Array: ValueSequenceConstructible where Element: ValueConstructible {
extension Array: ValueSequenceConstructible where Element: ValueConstructible {
  public static func from(_ values: [Value]) throws -> [Element] { try values.map(Element.from) }
}
// upstream: extension Value: ValueConvertible {
// upstream: extension Value: ValueConstructible, ValueSequenceConstructible {
extension Value: ValueConvertible, ValueConstructible, ValueSequenceConstructible {
  public func asValue() -> Value { self }
  public static func from(_ value: Value) throws -> Self { value as! Self }
}
// upstream: extension AnyTensor: ValueConvertible {
extension AnyTensor: ValueConvertible {
  public func asValue() -> Value { Value(content: self) }
}
// upstream: extension Int: ValueConvertible {
// upstream: extension Int: ValueConstructible, ValueSequenceConstructible {
extension Int: ValueConvertible, ValueConstructible, ValueSequenceConstructible {
  public func asValue() -> Value { Value(content: self) }
  public static func from(_ value: Value) throws -> Self { value.content as! Self }
}
// upstream: extension Double: ValueConvertible {
// upstream: extension Double: ValueConstructible, ValueSequenceConstructible {
extension Double: ValueConvertible, ValueConstructible, ValueSequenceConstructible {
  public func asValue() -> Value { Value(content: self) }
  public static func from(_ value: Value) throws -> Self { value.content as! Self }
}
// upstream: extension Bool: ValueConvertible {
// upstream: extension Bool: ValueConstructible, ValueSequenceConstructible {
extension Bool: ValueConvertible, ValueConstructible, ValueSequenceConstructible {
  public func asValue() -> Value { Value(content: self) }
  public static func from(_ value: Value) throws -> Self { value.content as! Self }
}

// upstream: NS_SWIFT_NAME(Module)
open class Module: NSObject {
  private let connection = Connection(errorDomain: "org.pytorch.executorch.error")
  private let opening: Connection.Message
  private var handle: Int?
  private var lastOutputs: [Value] = []

  // upstream: - (instancetype)initWithFilePath:(NSString *)filePath dataFilePaths:(NSArray<NSString *> *)dataFilePaths
  // upstream: loadMode:(ExecuTorchModuleLoadMode)loadMode
  public init(filePath: String, dataFilePaths: [String], loadMode: ModuleLoadMode) {
    let mode = ["file", "mmap", "mlock", "mmap"][loadMode.rawValue]
    opening = ["op": "load", "path": filePath, "data_files": dataFilePaths, "mode": mode]
  }

  // upstream: - (BOOL)loadMethod:(NSString *)methodName error:(NSError **)error NS_SWIFT_NAME(load(_:));
  open func load(_ methodName: String) throws {
    try connection.request(["op": "load_method", "handle": opened(), "method": methodName])
  }

  private func opened() throws -> Int {
    if handle == nil { handle = try connection.request(opening).0["handle"] as? Int }
    return handle!
  }

  fileprivate func run(_ method: String, _ inputs: [ValueConvertible]) throws -> [Value] {
    var bytes = Data()
    let described = inputs.map { (input: ValueConvertible) -> Connection.Message in
      let value = input.asValue()
      guard let tensor = value.anyTensor else {
        return ["kind": value.isBoolean ? "bool" : value.isInteger ? "int" : "double", "value": value.content]
      }
      bytes.append(tensor.data)
      return ["kind": "tensor", "dtype": tensor.dataType.wire.name, "shape": tensor.shape, "nbytes": tensor.data.count]
    }
    // Real outputs are views of the method's memory, which the next call overwrites.
    for tensor in lastOutputs.compactMap(\.anyTensor) { tensor.data = Data(count: tensor.data.count) }
    var (answer, rest) = try connection.request(
      ["op": "execute", "handle": opened(), "method": method, "inputs": described], bytes)
    lastOutputs = (answer["outputs"] as! [Connection.Message]).map { (output: Connection.Message) -> Value in
      switch output["kind"] as! String {
      case "tensor":
        let type = DataType.allCases.first { $0.wire.name == output["dtype"] as! String }!
        let data = Data(rest.prefix(output["nbytes"] as! Int))
        rest = rest.dropFirst(data.count)
        return AnyTensor(data: data, shape: output["shape"] as! [Int], dataType: type).asValue()
      case "bool": return Value(content: output["value"] as! Bool)
      case "int": return Value(content: output["value"] as! Int)
      case "double": return Value(content: output["value"] as? Double ?? Double(output["value"] as! String)!)
      case "string": return Value(content: output["value"] as! String)
      default: abort()
      }
    }
    return lastOutputs
  }
}

// Every overload that takes a method and inputs, so that a call is as ambiguous here as upstream.
extension Module {
  // upstream: func execute(_ method: String, _ inputs: [ValueConvertible]) throws -> [Value] {
  public func execute(_ method: String, _ inputs: [ValueConvertible]) throws -> [Value] { try run(method, inputs) }
  // upstream: func execute(_ method: String, _ inputs: ValueConvertible...) throws -> [Value] {
  public func execute(_ method: String, _ inputs: ValueConvertible...) throws -> [Value] { try run(method, inputs) }
  // upstream: func execute<Output: ValueSequenceConstructible>(_ method: String, _ inputs: [ValueConvertible]) throws -> Output {
  public func execute<Output: ValueSequenceConstructible>(_ method: String, _ inputs: [ValueConvertible]) throws -> Output {
    try Output.from(run(method, inputs))
  }
  // upstream: func execute<Output: ValueSequenceConstructible>(_ method: String, _ inputs: ValueConvertible...) throws -> Output {
  public func execute<Output: ValueSequenceConstructible>(_ method: String, _ inputs: ValueConvertible...) throws -> Output {
    try Output.from(run(method, inputs))
  }
  // upstream: func execute<Output: ValueSequenceConstructible>(_ method: String, _ input: ValueConvertible) throws -> Output {
  public func execute<Output: ValueSequenceConstructible>(_ method: String, _ input: ValueConvertible) throws -> Output {
    try Output.from(run(method, [input]))
  }
}
