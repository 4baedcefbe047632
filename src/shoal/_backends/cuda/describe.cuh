// Spells out a function's parameters as numbers in a template's arguments, where a mangled name
// shows them: size << 32 | alignment << 16 | NumPy's letter for the kind << 8 | flags.

namespace shoal { class Failures; class Count; }

namespace shoal_describe {

typedef unsigned long long Fact;
constexpr Fact POINTER_BIT = 1, CONST_BIT = 2, FAILURES_BIT = 4, COUNT_BIT = 8;

template <class T> constexpr Fact kind = 0;
template <> constexpr Fact kind<bool> = 'b';
template <> constexpr Fact kind<float> = 'f';
template <> constexpr Fact kind<double> = 'f';
template <> constexpr Fact kind<signed char> = 'i';
template <> constexpr Fact kind<char> = 'i';
template <> constexpr Fact kind<short> = 'i';
template <> constexpr Fact kind<int> = 'i';
template <> constexpr Fact kind<long> = 'i';
template <> constexpr Fact kind<long long> = 'i';
template <> constexpr Fact kind<unsigned char> = 'u';
template <> constexpr Fact kind<unsigned short> = 'u';
template <> constexpr Fact kind<unsigned> = 'u';
template <> constexpr Fact kind<unsigned long> = 'u';
template <> constexpr Fact kind<unsigned long long> = 'u';

template <class T, class = void> constexpr Fact plain = Fact(1) << 16;  // void or incomplete
template <class T>
constexpr Fact plain<T, decltype(void(sizeof(T)))> = sizeof(T) << 32 | alignof(T) << 16 | kind<T> << 8;

template <class T> constexpr Fact fact = plain<T>;
template <> constexpr Fact fact<shoal::Failures> = FAILURES_BIT;
template <> constexpr Fact fact<shoal::Count> = COUNT_BIT;
template <class T> constexpr Fact fact<T*> = plain<T> | POINTER_BIT;
template <class T> constexpr Fact fact<volatile T*> = fact<T*>;
template <class T> constexpr Fact fact<const T*> = fact<T*> | CONST_BIT;
template <class T> constexpr Fact fact<const volatile T*> = fact<const T*>;

template <Fact... facts> struct List {};
template <class... Parameters> __device__ List<fact<Parameters>...> list(void (*)(Parameters...));
template <class Function> using Facts = decltype(list(Function()));
template <class Facts> __global__ void of() {}

}  // namespace shoal_describe
