// Compares a foreign kernel's parameters with its Rust declaration.
namespace gpu_pipeline_check {
enum Passing { Value, Shared, Exclusive };
enum Kind { Signed, Unsigned, Float, Bool, Other, Byte, Never };

template <class T> struct Of { static constexpr Kind kind = __is_enum(T) ? Byte : Other; };
template <class T> struct Of<T*> { static constexpr Kind kind = Never; };
template <class T> struct Of<volatile T> : Of<T> {};
#define GPU_PIPELINE_KIND(T, KIND) template <> struct Of<T> { static constexpr Kind kind = KIND; };
#define GPU_PIPELINE_INTEGER(T) \
    GPU_PIPELINE_KIND(signed T, Signed) GPU_PIPELINE_KIND(unsigned T, Unsigned)
GPU_PIPELINE_INTEGER(char) GPU_PIPELINE_INTEGER(short) GPU_PIPELINE_INTEGER(int)
GPU_PIPELINE_INTEGER(long) GPU_PIPELINE_INTEGER(long long)
#ifdef __CUDACC_RTC_INT128__
GPU_PIPELINE_INTEGER(__int128)
#endif
GPU_PIPELINE_KIND(char, Byte) GPU_PIPELINE_KIND(bool, Bool)
GPU_PIPELINE_KIND(float, Float) GPU_PIPELINE_KIND(double, Float)

// Plain `char` and enums may be declared with either sign.
template <class T, Passing PASSING> struct Is {
    __host__ __device__ static constexpr bool is(Passing passing, Kind kind, unsigned long long size) {
        return passing == PASSING && size == sizeof(T) &&
               (kind == Of<T>::kind || (Of<T>::kind == Byte && kind <= Unsigned));
    }
};
template <Passing PASSING> struct Is<void, PASSING> {
    __host__ __device__ static constexpr bool is(Passing passing, Kind, unsigned long long) {
        return passing == PASSING;
    }
};
template <class T> struct Parameter : Is<T, Value> {};
template <class T> struct Parameter<T*> : Is<T, Exclusive> {};
template <class T> struct Parameter<const T*> : Is<T, Shared> {};
template <class T> struct Parameter<T* __restrict__> : Parameter<T*> {};

template <class... P> struct Signature { static constexpr int count = sizeof...(P); };
template <class... P> __host__ __device__ Signature<P...> signature(void (*)(P...));

// A parameter that is missing is reported once, by the count.
template <int N, class S> struct At {
    __host__ __device__ static constexpr bool is(Passing, Kind, unsigned long long) { return true; }
};
template <int N, class First, class... Rest>
struct At<N, Signature<First, Rest...>> : At<N - 1, Signature<Rest...>> {};
template <class First, class... Rest> struct At<0, Signature<First, Rest...>> : Parameter<First> {};
}
