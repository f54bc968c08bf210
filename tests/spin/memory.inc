/* Memory as x86 orders it, for a model that defines WORDS and has three threads after this.
 *
 * A plain store waits in its thread's buffer, which that thread alone reads through, and reaches
 * memory in order at any later time. A read-modify-write or a system call waits for the buffer to
 * empty. So a load can overtake an earlier store, which is what a missing fence allows. The further
 * reordering of weaker processors is not modelled. */
#define THREADS 3
#define THREAD (_pid - 1)
#define OWN(word) (THREAD * WORDS + (word))

byte memory[WORDS];
chan buffer[THREADS] = [3] of { byte, byte };
byte buffered[THREADS * WORDS], latest[THREADS * WORDS];

#define load(word) (buffered[OWN(word)] -> latest[OWN(word)] : memory[word])
#define FENCE (len(buffer[THREAD]) == 0)

inline buffer_store(word) {
    buffered[OWN(word)]++;
    buffer[THREAD] ! word, latest[OWN(word)]
}

inline store(word, value) {
    d_step {
        len(buffer[THREAD]) < 3;
        latest[OWN(word)] = value;
        buffer_store(word)
    }
}

/* No read-modify-write: for a word that has one writer at a time. */
inline increase(word, amount) {
    d_step {
        len(buffer[THREAD]) < 3;
        latest[OWN(word)] = load(word) + amount;
        buffer_store(word)
    }
}

/* `value` may use `old`. */
inline modify(word, old, value) {
    d_step { FENCE; old = memory[word]; memory[word] = value }
}

inline commit(thread) {
    d_step {
        buffer[thread] ? address, stored;
        memory[address] = stored;
        address = thread * WORDS + address;
        buffered[address]--;
        latest[address] = (buffered[address] -> latest[address] : 0);
        address = 0;
        stored = 0
    }
}

active proctype store_buffers() {
    byte address, stored;
end:
    do
    :: commit(0)
    :: commit(1)
    :: commit(2)
    od
}
