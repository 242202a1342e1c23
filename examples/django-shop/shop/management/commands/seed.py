from django.core.management.base import BaseCommand

from shop.models import Brand, Customer, Order, Product


class Command(BaseCommand):
    help = "Fills the database with made-up products and orders."

    def handle(self, **_options: object) -> None:
        brands = Brand.objects.bulk_create(Brand(name=f"Brand {number}") for number in range(50))
        Product.objects.bulk_create(
            Product(brand=brands[number % 50], name=f"Product {number}") for number in range(500)
        )
        customers = Customer.objects.bulk_create(Customer(name=f"Customer {number}") for number in range(200))
        Order.objects.bulk_create(Order(customer=customers[number % 200], cents=100 + number) for number in range(2000))
