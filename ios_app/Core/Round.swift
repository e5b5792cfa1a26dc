import Foundation

/// The steps of a round, as `orchestrator/base/protocol.py` gives them.
struct Round {
  let job: Job
  let engine: Engine
  let phone: Phone
  let store: Store

  func run(into reply: inout Reply) throws {
    pause(nanoseconds: job.launchHoldNs)
    let idle = phone.memory()
    switch job.kind {
    case .probe: break
    case .tensor: try runTensorModel(since: idle, into: &reply)
    case .llm: try runTextModel(since: idle, into: &reply)
    case .score: try score(into: &reply)
    }
    reply.note(phone.memory(), since: idle)
  }

  private func runTensorModel(since idle: Memory?, into reply: inout Reply) throws {
    let models = try (0..<(job.callingThreads ?? 1)).map { _ in tensorModel(try job.inputs.map(argument)) }
    let samplers = models.map { _ in Sampler(job) }
    let first = models[0]

    let unloaded = resident()
    try during(.load) {
      reply.loadNs = try timed(first.load)
      for model in models.dropFirst() { try model.load() }
    }
    reply.note(phone.memory(), since: idle)
    let loaded = resident()
    reply.loadMemoryBytes = growth(from: unloaded, to: loaded)
    guard job.iterations > 0 else { return }

    try during(.run) {
      reply.firstNs = try timed(first.call)
      reply.firstOutputs = try draining { try first.outputs().map { $0?.summary() ?? .notNumeric } }
      reply.warmupNs = try samplers[0].warmUp { try timed(first.call) }
      for (model, sampler) in zip(models, samplers).dropFirst() {
        try model.call()
        _ = try sampler.warmUp { try timed(model.call) }
      }
      samplers[0].pauseBeforeRun()

      reply.batch = job.batch
      let faults = majorFaults()
      if job.callingThreads == nil {
        reply.samplesNs = try samples(of: first, samplers[0])
      } else {
        reply.callers = try together(Array(zip(models, samplers)))
      }
      reply.environment.majorFaults = majorFaults() - faults
    }
    reply.runMemoryBytes = growth(from: loaded, to: resident())
    withExtendedLifetime(models) { reply.note(phone.memory(), since: idle) }

    try report(during(.run, first.outputs), saving: job.saveOutputs, into: &reply)
  }

  private func score(into reply: inout Reply) throws {
    guard let score = job.score else { throw Failure(.job, "A score job needs the key score.") }
    var ids: RawTensor?
    if case .tensor(let tensor)? = try score.logitIds.map(argument) { ids = tensor }
    let scoring = Scoring(job: score, inputs: try job.inputs.map(argument), logitIds: ids)
    let model = tensorModel([])
    reply.loadNs = try during(.load) { try timed(model.load) }
    let (outputs, times) = try during(.run) { try scoring.run(model) }
    reply.samplesNs = times
    try report(outputs, saving: true, into: &reply)
  }

  private func tensorModel(_ inputs: [Argument]) -> TensorModel {
    engine.model(
      path: store.resolve(job.model).path, dataFiles: job.dataFiles.map { store.resolve($0).path },
      method: job.method, mode: job.loadMode ?? .file, inputs: inputs)
  }

  private func report(_ outputs: [RawTensor?], saving: Bool, into reply: inout Reply) throws {
    for (index, tensor) in outputs.enumerated() {
      var output = tensor?.summary() ?? .notNumeric
      if saving, let tensor {
        let name = "\(reply.jobId).output\(index).bin"
        try during(.save) { try store.writeReplyFile(tensor.data, named: name) }
        output.file = name
      }
      reply.lastOutputs.append(output)
    }
  }

  private func samples(of model: TensorModel, _ sampler: Sampler) throws -> [UInt64] {
    let batch = job.batch
    return try sampler.samples { try timed { for _ in 0..<batch { try model.call() } } }
  }

  /// Sample each model on a thread of its own. No thread starts until all are ready.
  private func together(_ callers: [(TensorModel, Sampler)]) throws -> [Caller] {
    let gate = NSCondition()
    var waiting = 0
    var released: UInt64?
    var results: [Int: Result<Caller, Swift.Error>] = [:]
    for (index, (model, sampler)) in callers.enumerated() {
      startWorker {
        gate.lock()
        waiting += 1
        if waiting == callers.count {
          released = now()
          gate.broadcast()
        }
        while released == nil { gate.wait() }
        let origin = released!
        gate.unlock()

        let result = Result<Caller, Swift.Error> {
          let start = now()
          let times = try samples(of: model, sampler)
          return Caller(samplesNs: times, startNs: start - origin, endNs: now() - origin)
        }
        gate.lock()
        results[index] = result
        gate.broadcast()
        gate.unlock()
      }
    }
    gate.lock()
    defer { gate.unlock() }
    while results.count < callers.count { gate.wait() }
    return try callers.indices.map { try results[$0]!.get() }
  }

  private func runTextModel(since idle: Memory?, into reply: inout Reply) throws {
    guard let llm = job.llm else { throw Failure(.job, "An LLM job needs the key llm.") }
    let mode: Job.LoadMode = job.media == nil ? .mmap : .file  // Each of the two runners has its one way.
    guard job.dataFiles.isEmpty, job.method == "forward", job.callingThreads == nil, job.loadMode ?? mode == mode else {
      throw Failure(.job, "The Swift LLM runner takes no data files, method, load mode or calling threads.")
    }
    let model = try textModel(llm)
    let sampler = Sampler(job)

    let unloaded = resident()
    reply.loadNs = try during(.load) { try timed(model.load) }
    reply.note(phone.memory(), since: idle)
    let loaded = resident()
    reply.loadMemoryBytes = growth(from: unloaded, to: loaded)
    guard job.iterations > 0 else { return }

    try during(.run) {
      reply.warmupNs = try sampler.warmUp { try generate(model, llm).endNs }
      sampler.pauseBeforeRun()
      let faults = majorFaults()
      reply.generations = try sampler.samples { try generate(model, llm) }
      reply.environment.majorFaults = majorFaults() - faults
    }
    reply.runMemoryBytes = growth(from: loaded, to: resident())
    withExtendedLifetime(model) { reply.note(phone.memory(), since: idle) }
  }

  private func textModel(_ llm: LlmJob) throws -> TextModel {
    let (path, tokenizer) = (store.resolve(job.model).path, store.resolve(llm.tokenizer).path)
    guard let media = job.media else { return engine.textModel(path: path, tokenizer: tokenizer, job: llm) }
    guard case .tensor(let tensor) = try argument(media.tensor), tensor.shape.count >= 3,
      tensor.dtype == .uint8 || tensor.dtype == .float32
    else { throw Failure(.job, "An image or a sound must be a uint8 or float32 tensor of three dimensions.") }
    return engine.multimodalModel(path: path, tokenizer: tokenizer, job: llm, media: media, tensor: tensor)
  }

  private func generate(_ model: TextModel, _ llm: LlmJob) throws -> Generation {
    var tokens: [(time: UInt64, text: String)] = []
    tokens.reserveCapacity(min(llm.maxNewTokens, 1 << 20))
    model.reset()
    let start = now()
    try model.generate { tokens.append((now(), $0)) }
    let end = now()
    return Generation(
      callbacksNs: tokens.map { $0.time - start }, endNs: end - start, text: tokens.map(\.text).joined(),
      multimodal: job.media != nil)
  }

  private func argument(_ input: Input) throws -> Argument {
    switch input {
    case .tensor(let dtype, let shape, let file):
      return .tensor(try RawTensor(dtype: dtype, shape: shape, file: store.resolve(file), mapped: job.kind == .score))
    case .int(let value): return .int(value)
    case .double(let value): return .double(value)
    case .bool(let value): return .bool(value)
    }
  }

  private func resident() -> Int? { job.measureMemory ? phone.memory()?.resident : nil }

  private func growth(from before: Int?, to after: Int?) -> Int? {
    guard let before, let after else { return nil }
    return after - before
  }

  private func majorFaults() -> Int {
    var usage = rusage()
    getrusage(0, &usage)  // RUSAGE_SELF, whose Swift type differs between C libraries.
    return usage.ru_majflt
  }
}
