package ferry;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongConsumer;

/** Owns a C object. Its pointer is only had during a turn, and it never ends during one. */
final class Handle extends PhantomReference<Object> {
    private static final ReferenceQueue<Object> FORGOTTEN = new ReferenceQueue<>();
    private static final Set<Handle> OPEN = Collections.synchronizedSet(new HashSet<>());

    private final ReentrantLock turns = new ReentrantLock(true);
    private final Turn turn = new Turn();
    private final String name;
    private final LongConsumer destroy, cancel;
    private volatile boolean isClosed, isCancelled;
    private long pointer; // changed only with both the turn and this monitor
    // Only held: what the C object points into, and the owner for as long as a call lasts.
    private Object needed, caller;

    final class Turn implements AutoCloseable {
        long pointer() {
            return pointer;
        }

        @Override
        public void close() {
            if (turns.getHoldCount() == 1) {
                caller = null;
                if (isClosed)
                    end();
            }
            turns.unlock();
        }
    }

    Handle(Object owner, long pointer, LongConsumer destroy, LongConsumer cancel, Object needed) {
        super(owner, FORGOTTEN);
        this.name = owner.getClass().getSimpleName();
        this.pointer = pointer;
        this.destroy = destroy;
        this.cancel = cancel;
        this.needed = needed;
        OPEN.add(this);
        for (Reference<?> forgotten; (forgotten = FORGOTTEN.poll()) != null;)
            ((Handle)forgotten).close();
    }

    Turn enter(Object owner) {
        if (turns.isHeldByCurrentThread())
            throw new IllegalStateException("a listener cannot make this call on its " + name);
        return enterOrStay(owner);
    }

    /** Also lets in the listener of the call that has the turn. */
    Turn enterOrStay(Object owner) {
        turns.lock();
        if (isClosed) {
            turns.unlock();
            throw new IllegalStateException("the " + name + " is closed");
        }
        if (turns.getHoldCount() == 1)
            isCancelled = false;
        caller = owner;
        return turn;
    }

    /** C ignores a cancel that comes just before its work begins, so listeners ask this too. */
    boolean isStopped() {
        return isCancelled || isClosed;
    }

    synchronized void cancel() {
        isCancelled = true;
        if (pointer != 0 && cancel != null)
            cancel.accept(pointer);
    }

    /** From a listener, the object ends when the call that it listens to does. */
    void close() {
        isClosed = true;
        boolean wasInterrupted = false;
        for (boolean hasTurn = false; !hasTurn;) {
            cancel();
            try {
                hasTurn = turns.tryLock(10, TimeUnit.MILLISECONDS);
            } catch (InterruptedException e) {
                wasInterrupted = true;
            }
        }
        turn.close();
        if (wasInterrupted)
            Thread.currentThread().interrupt();
    }

    private void end() {
        long ending;
        synchronized (this) {
            ending = pointer;
            pointer = 0;
        }
        if (ending != 0)
            destroy.accept(ending);
        needed = null;
        OPEN.remove(this);
    }
}
