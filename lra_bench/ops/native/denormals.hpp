// A state that decays passes through the denormal numbers, each of which costs an x86 core about 100 cycles.
#pragma once

#if defined(__SSE__)
#include <xmmintrin.h>

// While one lives, its thread takes them for zero.
class WithoutDenormals {
   public:
    WithoutDenormals() { _mm_setcsr(outer_ | FLUSH_RESULTS | FLUSH_OPERANDS); }
    ~WithoutDenormals() { _mm_setcsr(outer_); }

   private:
    static constexpr unsigned FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40;
    const unsigned outer_ = _mm_getcsr();
};
#else
struct WithoutDenormals {};
#endif
