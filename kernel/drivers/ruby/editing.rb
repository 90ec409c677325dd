# frozen_string_literal: true

# Answers an editor's questions about unfinished code, without running any of it.

module Cellbridge
  module Editing
    NAME = /[[:alpha:]_][[:word:]]*/
    CONSTANT = /[[:upper:]][[:word:]]*(?:::[[:upper:]][[:word:]]*)*/
    # What is being typed, perhaps after a variable or a constant whose member it is.
    PATH = /(?<![[:word:].:@$])(?:(?<owner>#{CONSTANT}|[@$]?#{NAME})(?<link>&?\.|::))?(?<typed>[@$]?#{NAME}[?!]?|[@$]?)\z/
    MAX_PATH_LENGTH = 1000
    KEYWORDS = %w[alias and begin break case class def defined? do else elsif end ensure false for if in module
                  next nil not or redo rescue retry return self super then true unless until when while yield].freeze
    OPEN = /unexpected end-of-input|meets end of file|anywhere before EOF|unterminated heredoc/
    # The lines of a SyntaxError that do not quote the code.
    COMPLAINT = /\A(?:cell:|\s*\|\s*\^)/

    class << self
      def answer(question, code)
        question == "complete" ? complete(code).join("\n") : completeness(code)
      rescue StandardError, ScriptError, SystemStackError
        ""
      end

      private

      def complete(code)
        path = PATH.match(code[-MAX_PATH_LENGTH..] || code) or return [""]
        names = path[:owner] ? members(value_of(path[:owner]), path[:link]) : top_level_names
        typed = path[:typed]
        [typed, *names.map(&:to_s).grep(/\A[@$]?#{NAME}[?!]?\z/o).select { |name| name.start_with?(typed) }.uniq.sort]
      end

      def top_level_names
        main = SCOPE.receiver
        KEYWORDS + SCOPE.local_variables + global_variables + Object.constants +
          main.instance_variables + main.methods + main.private_methods
      end

      # Any other name would call a method.
      def value_of(name)
        name.match?(/\A[[:upper:]@$]/) ? SCOPE.eval(name) : SCOPE.local_variable_get(name)
      end

      def members(value, link)
        link == "::" && Module === value ? value.constants : Kernel.instance_method(:methods).bind_call(value)
      end

      def completeness(code)
        verbose, $VERBOSE = $VERBOSE, nil
        return "incomplete" if code.end_with?("\\")

        RubyVM::InstructionSequence.compile(code, "cell")
        "complete"
      rescue SyntaxError => e
        e.message.lines.grep(COMPLAINT).any?(OPEN) ? "incomplete" : "invalid"
      ensure
        $VERBOSE = verbose
      end
    end
  end
end
