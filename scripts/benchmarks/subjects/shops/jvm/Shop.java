import com.sun.net.httpserver.HttpServer;
import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.StringJoiner;
import java.util.concurrent.Executors;

/** A shop on JDBC and HikariCP. */
public class Shop {
    static final String FAULT = System.getenv("FAULT");
    static final HikariDataSource pool = new HikariDataSource();

    interface Handler {
        String reply(String lastSegment) throws IOException, SQLException;
    }

    public static void main(String[] arguments) throws IOException, SQLException {
        pool.setJdbcUrl(System.getenv("JDBC_URL"));
        pool.setUsername(System.getenv("JDBC_USER"));
        pool.setPassword(System.getenv("JDBC_PASSWORD"));
        if (FAULT.equals("pool")) pool.setMaximumPoolSize(2);
        pool.getConnection().close();

        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 1024);
        route(server, "/orders", ignored -> orders());
        route(server, "/orders/", Shop::order);
        route(server, "/checkout/", id -> checkout(Integer.parseInt(id)));
        server.setExecutor(Executors.newFixedThreadPool(200));
        server.start();
    }

    static void route(HttpServer server, String path, Handler handler) {
        server.createContext(path, exchange -> {
            try {
                byte[] body = handler.reply(exchange.getRequestURI().getPath().substring(path.length())).getBytes();
                exchange.sendResponseHeaders(200, body.length);
                exchange.getResponseBody().write(body);
            } catch (SQLException error) {
                error.printStackTrace();
                exchange.sendResponseHeaders(500, -1);
            } finally {
                exchange.close();
            }
        });
    }

    static PreparedStatement prepare(Connection db, String sql, Object... values) throws SQLException {
        var statement = db.prepareStatement(sql);
        for (int at = 0; at < values.length; at++) statement.setObject(at + 1, values[at]);
        return statement;
    }

    static long price() throws IOException {
        try (var reply = URI.create(System.getenv("RATES_URL") + "/rates").toURL().openStream()) {
            return Math.round(1000 * Double.parseDouble(new String(reply.readAllBytes()).replaceAll("[^0-9.]", "")));
        }
    }

    static String orders() throws SQLException {
        var sql = "select o.id, c.name from orders o join customers c on c.id = o.customer_id order by o.id desc limit 20";
        try (var db = pool.getConnection(); var query = prepare(db, sql); var rows = query.executeQuery()) {
            var orders = new StringJoiner(",", "{\"orders\":[", "]}");
            while (rows.next()) orders.add("{\"id\":" + rows.getInt(1) + ",\"customer\":\"" + rows.getString(2) + "\"}");
            return orders.toString();
        }
    }

    static String order(String reference) throws SQLException {
        var sql = "select id, cents from orders where reference = ?";
        try (var db = pool.getConnection(); var query = prepare(db, sql, reference); var rows = query.executeQuery()) {
            rows.next();
            return "{\"id\":" + rows.getInt(1) + ",\"cents\":" + rows.getInt(2) + "}";
        }
    }

    static String checkout(int product) throws IOException, SQLException {
        boolean asksLate = FAULT.equals("pool") || FAULT.equals("lock");
        long cents = asksLate ? 0 : price();
        try (var db = pool.getConnection()) {
            db.setAutoCommit(false);
            try (var take = prepare(db, "update products set stock = stock - 1 where id = ?", product)) {
                take.executeUpdate();
            }
            if (asksLate) cents = price();
            try (var pay = prepare(db, "insert into payments (product_id, cents) values (?, ?)", product, cents)) {
                pay.executeUpdate();
            }
            db.commit();
            return "{\"cents\":" + cents + "}";
        }
    }
}
