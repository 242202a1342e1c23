"""A shop on Flask and SQLAlchemy."""

import os
from typing import Any

import requests
from flask import Flask
from sqlalchemy import Column, ForeignKey, Integer, String, create_engine
from sqlalchemy.orm import declarative_base, joinedload, relationship, sessionmaker
from sqlalchemy.pool import NullPool

FAULT = os.environ["FAULT"]
POOLS = {
    "pool": {"pool_size": 2, "max_overflow": 0},
    "new_connections": {"poolclass": NullPool},
    "pre_ping": {"pool_pre_ping": True},
}
url = os.environ["DATABASE_URL"].replace("postgres:", "postgresql:", 1).replace("mysql:", "mysql+pymysql:", 1)
Session = sessionmaker(create_engine(url, **POOLS.get(FAULT, {})))
Base = declarative_base()
app = Flask(__name__)
api = requests.Session()


class Customer(Base):
    __tablename__ = "customers"
    id = Column(Integer, primary_key=True)
    name = Column(String(80))


class Order(Base):
    __tablename__ = "orders"
    id = Column(Integer, primary_key=True)
    customer_id = Column(ForeignKey("customers.id"))
    reference = Column(String(20))
    cents = Column(Integer)
    customer = relationship(Customer)


class Product(Base):
    __tablename__ = "products"
    id = Column(Integer, primary_key=True)
    stock = Column(Integer)


class Payment(Base):
    __tablename__ = "payments"
    id = Column(Integer, primary_key=True)
    product_id = Column(Integer)
    cents = Column(Integer)


def price() -> int:
    return round(1000 * api.get(os.environ["RATES_URL"] + "/rates").json()["eur"])


@app.get("/")
def home() -> dict[str, Any]:
    return {}


@app.get("/orders")
def orders() -> dict[str, Any]:
    with Session() as session:
        query = session.query(Order).options(joinedload(Order.customer)).order_by(Order.id.desc())
        latest = query.all()[:20] if FAULT == "many_rows" else query.limit(20)
        return {"orders": [{"id": order.id, "customer": order.customer.name} for order in latest]}


@app.get("/orders/<reference>")
def order(reference: str) -> dict[str, Any]:
    with Session() as session:
        found = session.query(Order).filter_by(reference=reference).one()
        return {"id": found.id, "cents": found.cents}


@app.post("/checkout/<int:product_id>")
def checkout(product_id: int) -> dict[str, Any]:
    cents = None if FAULT == "pool" else price()
    with Session.begin() as session:
        product = session.get(Product, product_id, with_for_update=True)
        payment = Payment(product_id=product_id, cents=cents or price())
        product.stock -= 1
        session.add(payment)
        session.flush()
        return {"payment": payment.id}
