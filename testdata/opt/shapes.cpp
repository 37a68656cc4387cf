// Comdats, exceptions, virtual calls, and a type that is only declared.
struct Canvas;

struct Shape {
    virtual ~Shape() {}
    virtual int area(Canvas *) const = 0;
};

template <int Side> struct Square : Shape {
    int area(Canvas *canvas) const override {
        if (!canvas)
            throw Side;
        return Side * Side;
    }
};

int measure(Canvas *canvas) {
    try {
        return Square<3>().area(canvas);
    } catch (int side) {
        return -side;
    }
}
