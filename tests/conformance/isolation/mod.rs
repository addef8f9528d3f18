//! One bad object fails alone, quickly and by name.
