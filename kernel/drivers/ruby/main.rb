# frozen_string_literal: true

# Runs Ruby cells, speaking drivers/protocol.h.

require "json"
require_relative "editing"

module Cellbridge
  CELLS = IO.for_fd(3, "rb")
  EVENTS = IO.for_fd(4, "r+b")
  INTERRUPTS = IO.for_fd(5, "rb")
  LINES = IO.for_fd(6, "rb")
  PID = Process.pid
  LOCK = Thread::Mutex.new
  ASKING = Thread::Mutex.new
  SCOPE = TOPLEVEL_BINDING.dup

  # Two pipes keep no order between them, so the driver empties one before the other is used.
  module OrderedOutput
    def write(*)
      Cellbridge.switch_to(fileno)
      super
    end
  end

  # Standard input is empty, unless a cell has reopened it. A line comes from the client instead.
  module AskedInput
    def gets(*, chomp: false, **)
      return super unless File.identical?(self, File::NULL)

      line = Cellbridge.ask
      chomp ? line : line&.+("\n")
    end

    def readline(...)
      gets(...) or raise EOFError, "end of file reached"
    end
  end

  class << self
    def serve
      [CELLS, EVENTS, INTERRUPTS, LINES].each { |io| io.close_on_exec = true }
      EVENTS.sync = true
      order_output
      trap("INT") { raise Interrupt if @running }
      STDIN.singleton_class.prepend(AskedInput)
      handle(read_field, Array.new(Integer(read_field)) { [read_field, read_field] }.to_h, read_field) until CELLS.eof?
    end

    # A line from the cell's client, or nil if there is nobody to ask.
    def ask(prompt = "", password: false)
      return unless Process.pid == PID

      ASKING.synchronize do
        token = "<#{@prompt_count = @prompt_count.to_i + 1}>"
        send_event("input", token, password ? "password" : "plain", prompt)
        answer = read_field(LINES) until answer&.start_with?(token)
        answer.delete_prefix("#{token}=") if answer.start_with?("#{token}=")
      end
    end

    def switch_to(fd)
      send_and_wait("flush") unless fd == @last_fd
      @last_fd = fd
    end

    def display(bundle)
      send_and_wait("display", JSON.generate(bundle))
    end

    def bundle_of(value)
      bundle = { "text/plain" => as_text(value.inspect) }
      bundle["text/html"] = as_text(value.to_html) if value.respond_to?(:to_html)
      bundle["application/json"] = value if (Array === value || Hash === value) && plain?(value)
      bundle
    end

    private

    def handle(kind, variables, code)
      return if kind == "attended"
      return send_event("answer", Editing.answer(kind, code)) if kind.end_with?("complete")

      ending = with_variables(variables) { run(code, "cell-#{kind}.rb") }
      # A process that the cell forked gets here too.
      exit!(ending == ["done"]) unless Process.pid == PID
      send_event(*ending)
    end

    def order_output
      # `warn` goes round the `write` of the original object, but not that of another.
      $stderr = IO.for_fd(2, "w", autoclose: false)
      @last_fd = 1
      [STDOUT, STDERR, $stderr].each do |io|
        io.sync = true
        io.singleton_class.prepend(OrderedOutput)
      end
    end

    def read_field(from = CELLS)
      from.gets("\0", chomp: true).force_encoding(Encoding::UTF_8)
    end

    def send_event(*fields)
      EVENTS.write(fields.map { |field| "#{as_text(field).tr("\0", "\uFFFD")}\0" }.join)
    end

    def send_and_wait(*fields)
      # try_lock, since a signal handler that prints may not wait for a lock.
      return unless Process.pid == PID && !LOCK.owned?

      Thread.pass until LOCK.try_lock
      begin
        send_event(*fields)
        EVENTS.read(1)
      ensure
        LOCK.unlock
      end
    end

    def as_text(value)
      value.to_s.dup.force_encoding(Encoding::UTF_8).scrub
    end

    # Whether JSON would hold all of the value.
    def plain?(value, depth = 0)
      case value
      when nil, true, false, Integer, Symbol then true
      when String then value.ascii_only? || (value.encoding == Encoding::UTF_8 && value.valid_encoding?)
      when Float then value.finite?
      when Array then depth < 64 && value.all? { |item| plain?(item, depth + 1) }
      when Hash then value.keys.all? { |key| String === key || Symbol === key } && plain?(value.to_a, depth)
      else false
      end
    end

    def with_variables(variables)
      before = variables.to_h { |name, _| [name, ENV.fetch(name, nil)] }
      ENV.update(variables)
      yield
    ensure
      before.each { |name, value| ENV[name] = value }
    end

    def evaluate(code, file_name)
      @running = true
      send_event("running")
      value = SCOPE.eval(code, file_name, 1)
      bundle_of(value) unless value.nil?
    ensure
      @running = false
    end

    # Returns the event that ends the cell.
    def run(code, file_name)
      bundle = evaluate(code, file_name)
      send_event("result", JSON.generate(bundle)) if bundle && Process.pid == PID
      ["done"]
    rescue Interrupt
      ["interrupted"]
    rescue SystemExit => e
      e.success? ? ["done"] : ["error", "SystemExit", "exit status #{e.status}", ""]
    rescue Exception => e
      ["error", e.class, *describe(e)]
    end

    # The value and the traceback. The methods that give them may be the cell's own.
    def describe(error)
      message = as_text(error.message)
      frames = Array(error.backtrace).reject { |frame| frame.start_with?(__FILE__) }
      [message, ["#{error.class}: #{message}", *frames.map { |frame| "\tfrom #{frame}" }].join("\n")]
    rescue StandardError
      ["<an error whose description fails>", ""]
    end
  end
end

# display(value), or display(data, mime_type) with text, or with the bytes of an image.
def display(data, mime_type = nil)
  data = [data].pack("m0") if %w[image/png image/jpeg application/pdf].include?(mime_type)
  Cellbridge.display(mime_type ? { mime_type => data } : Cellbridge.bundle_of(data))
  nil
end

def input(prompt = "", password: false)
  Cellbridge.ask(prompt, password: password) or raise EOFError, "this cell has nobody to ask for input"
end

# Ruby's own go round the methods of standard input.
def gets(...) = ARGV.empty? ? $stdin.gets(...) : super
def readline(...) = ARGV.empty? ? $stdin.readline(...) : super

Cellbridge.serve
