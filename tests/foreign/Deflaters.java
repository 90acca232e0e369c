import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

/** Keeps 400 Deflaters open in forget, each with 268 kB of zlib's memory. Those of tidy are ended. */
public class Deflaters {
    static final List<Deflater> kept = new ArrayList<>();

    static void forget() {
        kept.add(new Deflater());
    }

    static void tidy() {
        new Deflater().end();
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int i = 0; i < 400; i++) {
            forget();
            tidy();
            Thread.sleep(15);
        }
        Runtime.getRuntime().halt(0);
    }
}
