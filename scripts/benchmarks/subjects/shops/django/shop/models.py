from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=80)

    class Meta:
        db_table = "customers"


class Order(models.Model):
    customer = models.ForeignKey(Customer, on_delete=models.PROTECT)
    reference = models.CharField(max_length=20)
    cents = models.IntegerField()

    class Meta:
        db_table = "orders"


class Product(models.Model):
    stock = models.IntegerField()

    class Meta:
        db_table = "products"


class Payment(models.Model):
    product = models.ForeignKey(Product, on_delete=models.PROTECT)
    cents = models.IntegerField()

    class Meta:
        db_table = "payments"
