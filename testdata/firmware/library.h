extern "C" {
extern char kerf_may_checkpoint;
void direct(), aliased(), calls_weak(), calls_pointer(), threaded(const char *code), clears_gate();
}

struct Event {
    Event();
};

template <class T> struct Queue {
    T last;
    void push(T value);
};
