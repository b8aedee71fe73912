"""The scheduler and its workers, written in `lang`. Unless it says otherwise, a function needs the pool's mutex."""
