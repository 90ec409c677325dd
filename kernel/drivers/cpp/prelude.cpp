// Compiled by Cling as it starts: runs one piece of a cell, and survives what that throws and
// SIGINT.
#include "TInterpreter.h"

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cxxabi.h>
#include <exception>
#include <iostream>
#include <memory>
#include <pthread.h>
#include <string>

namespace cellbridge
{

// main.py has the same numbers.
enum outcome { succeeded, has_value, not_compiled, threw, interrupted };

sigjmp_buf way_out;
volatile sig_atomic_t is_running, was_interrupted;
pthread_t cell_thread;
std::string detail;

void on_interrupt(int)
{
    was_interrupted = 1;
    if (!pthread_equal(pthread_self(), cell_thread))
        pthread_kill(cell_thread, SIGINT);
    else if (is_running)
        siglongjmp(way_out, 1);
}

outcome interpret(const char *code, bool wants_value)
{
    CppyyLegacy::TInterpreter *cling = CppyyLegacy::TInterpreter::Instance();
    if (wants_value) {
        std::unique_ptr<CppyyLegacy::TInterpreterValue> value(cling->CreateTemporary());
        if (!cling->Evaluate(code, *value))
            return not_compiled;
        if (!value->IsValid())
            return succeeded;
        auto [type, text] = value->ToTypeAndValueString();
        detail = text;
        return type == "(void)" || type == "void" ? succeeded : has_value;
    }
    int error = 0;
    cling->ProcessLine(code, &error);
    if (error == CppyyLegacy::TInterpreter::kProcessing)
        cling->ProcessLine(".@"); // Drops an unfinished input.
    return error ? not_compiled : succeeded;
}

outcome interpret_and_catch(const char *code, bool wants_value)
{
    try {
        return interpret(code, wants_value);
    } catch (...) {
        char *type = abi::__cxa_demangle(abi::__cxa_current_exception_type()->name(), 0, 0, 0);
        detail = std::string(type ? type : "exception") + "\n";
        std::free(type);
        if (detail == "cling::CompilationException\n")
            return not_compiled;
        try {
            throw;
        } catch (const std::exception &exception) {
            detail += exception.what();
        } catch (...) {
        }
        return threw;
    }
}

// With no code, a new cell begins. *text gets the value, or the exception's type and message.
int run(const char *code, int wants_value, const char **text)
{
    if (!code) {
        cell_thread = pthread_self();
        was_interrupted = 0;
        std::signal(SIGINT, on_interrupt);
        return succeeded;
    }
    volatile outcome result = interrupted;
    if (sigsetjmp(way_out, 1) == 0) {
        is_running = 1;
        if (!was_interrupted)
            result = interpret_and_catch(code, wants_value);
    }
    is_running = 0;
    std::cout.flush();
    std::fflush(nullptr);
    *text = detail.c_str();
    return result;
}

} // namespace cellbridge
